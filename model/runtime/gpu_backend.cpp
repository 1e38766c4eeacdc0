#include <ATen/Context.h>
#include <ATen/ops/empty.h>
#include <c10/core/Event.h>
#include <c10/core/StreamGuard.h>

#include <map>
#include <shared_mutex>

#include <swaflow/core/error.hpp>
#include <swaflow/model/runtime/backend.hpp>

namespace swaflow {
namespace {

/// Never destroyed: threads may use it while static objects are.
CudaRuntime* registered_cuda_runtime = nullptr;

/// A capture has this to itself, since another thread that empties the allocator's cache, as cuDNN's benchmark does, or
/// draws random numbers would break it.
std::shared_mutex capture_mutex;

struct SideStreams {
  c10::Stream copy, graph;
};

/// A thread keeps its streams, because LibTorch caches memory and cuBLAS workspaces for each one.
SideStreams side_streams(at::Device device) {
  thread_local std::map<at::DeviceIndex, SideStreams> known;
  if (!known.contains(device.index())) {
    const c10::impl::VirtualGuardImpl cuda(device.type());
    known.emplace(device.index(),
                  SideStreams{cuda.getStreamFromGlobalPool(device), cuda.getStreamFromGlobalPool(device)});
  }
  return known.at(device.index());
}

/// What `later` is given from now on waits for what `earlier` has been given so far. The host does not wait.
void order(c10::Stream earlier, c10::Stream later) {
  c10::Event event(at::kCUDA);
  event.record(earlier);
  event.block(later);
}

/// Everything is queued on the current stream or ordered with it, so the caller needs to know of no other. Nothing
/// waits for the device on destruction, when it may be stuck in an all-reduce with a rank that has gone.
class GpuBackend : public Backend {
 public:
  GpuBackend(const DeviceConfig& device, int size, bool captures)
      : Backend(device_of(device), size), streams_(side_streams(device_of(device))), captures_(captures) {
    at::Context& libtorch = at::globalContext();
    if (device.deterministic) libtorch.setDeterministicCuDNN(true);
    if (!is_libtorch_tuned()) return;
    libtorch.setAllowTF32CuDNN(device.tf32);
    // The heads sum tens of thousands of products.
    libtorch.setAllowBF16ReductionCuBLAS(false, true);
    libtorch.setAllowFP16ReductionCuBLAS(false, true);
  }

  /// The first few runs of a size are eager, which lets cuDNN and cuBLAS set themselves up. They are real ones, and
  /// capturing runs nothing, so there is nothing to undo.
  void repeat(const DeviceBatch& inputs, const std::function<void()>& work, int part) override {
    std::shared_lock lock(capture_mutex);
    if (!captures_) return work();
    const Key key{part, inputs.images.size(0), inputs.images.storage_offset()};
    const c10::Stream current = current_stream();
    order(current, streams_.graph);
    const c10::StreamGuard guard(streams_.graph);
    if (!graphs_.contains(key) && runs_[key]++ >= eager_runs) {
      lock.unlock();
      capture(key, work);
      lock.lock();
    }
    if (const auto graph = graphs_.find(key); graph != graphs_.end()) {
      graph->second->replay();
    } else {
      if (part == 0) drop_graphs_if_short_of_memory();
      work();
    }
    order(streams_.graph, current);
  }

  [[nodiscard]] bool captures() const override { return captures_; }

  void make_room() override {
    const std::shared_lock lock(capture_mutex);
    const c10::DeviceGuard guard(streams_.graph.device());
    drop_graphs_if_short_of_memory();
  }

 protected:
  void fill(const DeviceBatch& inputs, std::span<const ImageView> images, float mix,
            std::span<const float> scalars) override {
    Slot& slot = ring_[next_slot_++ % ring_.size()];
    // This waits only when the host is a whole ring ahead of the device.
    slot.read.synchronize();
    const std::shared_lock lock(capture_mutex);
    const Upload upload(images, scalars);
    send(upload, slot);
    if (!images.empty()) {
      cuda_runtime()->render({static_cast<const ImageView*>(slot.device.data_ptr()), static_cast<int>(images.size()),
                              static_cast<int>(inputs.images.size(2)), mix, inputs.images.data_ptr<float>()});
    }
    if (!scalars.empty()) {
      const auto length = static_cast<std::int64_t>(scalars.size_bytes());
      inputs.scalars.copy_(slot.device.narrow(0, upload.scalars_offset(), length).view(at::kFloat));
    }
    slot.read.record(current_stream());
  }

  void on_buffers_moved() override {
    const std::shared_lock lock(capture_mutex);
    drop_graphs();
  }

 private:
  static constexpr int eager_runs = 3;

  /// One batch's Upload: pinned, and again on the device.
  struct Slot {
    at::Tensor host, device;
    c10::Event read{at::kCUDA};
  };
  /// All that differs between two graphs.
  struct Key {
    int part;
    std::int64_t images, first_pixel;

    auto operator<=>(const Key&) const = default;
  };

  [[nodiscard]] c10::Stream current_stream() const {
    return c10::impl::VirtualGuardImpl(at::kCUDA).getStream(streams_.graph.device());
  }

  void send(const Upload& upload, Slot& slot) const {
    const c10::Stream current = current_stream();
    const std::int64_t size = upload.size();
    if (!slot.host.defined() || slot.host.numel() < size) {
      slot.host = at::empty({2 * size}, at::dtype(at::kByte).pinned_memory(true));
      slot.device = at::empty({2 * size}, at::dtype(at::kByte).device(current.device()));
      // The current stream may still be using that memory for an earlier tensor.
      order(current, streams_.copy);
    }
    upload.pack(slot.host.data_ptr<std::uint8_t>(), slot.device.data_ptr<std::uint8_t>());
    const c10::StreamGuard guard(streams_.copy);
    slot.device.narrow(0, 0, size).copy_(slot.host.narrow(0, 0, size), /*non_blocking=*/true);
    order(streams_.copy, current);
  }

  /// The graphs share one memory pool, which is safe as they run in turn and pass nothing to each other in it.
  void capture(const Key& key, const std::function<void()>& work) {
    const std::scoped_lock lock(capture_mutex);
    CudaRuntime& cuda = *cuda_runtime();
    if (key.part == 0) drop_graphs_if_short_of_memory();
    // The allocator cannot free its cache while it captures.
    cuda.empty_cache();
    const std::int64_t free = cuda.free_memory();
    try {
      graphs_.emplace(key, cuda.capture(work, graphs_.empty() ? nullptr : graphs_.begin()->second.get()));
    } catch (const std::exception& error) {
      const std::string_view cause = error.what();
      throw Error("capturing a CUDA graph failed: ", cause.substr(0, cause.find('\n')),
                  "\nTo run without graphs, add --set train.cuda_graph=false or --set infer.cuda_graph=false.");
    }
    pool_bytes_ += free - cuda.free_memory();
    peak_pool_bytes_ = std::max(peak_pool_bytes_, pool_bytes_);
  }

  /// The pool holds the memory of a whole run, and other work may need as much again. The graphs are captured again
  /// when they are next needed.
  void drop_graphs_if_short_of_memory() {
    if (!graphs_.empty() && cuda_runtime()->free_memory() < peak_pool_bytes_) drop_graphs();
  }

  void drop_graphs() {
    graphs_.clear();
    pool_bytes_ = 0;
  }

  SideStreams streams_;
  bool captures_;
  std::array<Slot, 3> ring_;
  std::size_t next_slot_ = 0;
  std::map<Key, std::unique_ptr<CudaGraph>> graphs_;
  /// Those that were not replays.
  std::map<Key, std::int64_t> runs_;
  std::int64_t pool_bytes_ = 0, peak_pool_bytes_ = 0;
};

}  // namespace

CudaRuntime* cuda_runtime() { return registered_cuda_runtime; }

RegisteredCudaRuntime::RegisteredCudaRuntime(std::unique_ptr<CudaRuntime> runtime) {
  registered_cuda_runtime = runtime.release();
}

std::vector<Gpu> find_gpus() { return cuda_runtime() != nullptr ? cuda_runtime()->gpus() : std::vector<Gpu>(); }

void on_side_stream(at::Device device, const std::function<void()>& work) {
  const std::shared_lock lock(capture_mutex);
  const c10::StreamGuard guard(side_streams(device).graph);
  work();
}

std::unique_ptr<Backend> make_backend(const DeviceConfig& device, int size, bool replayable) {
  if (!device.gpu) return std::make_unique<Backend>(at::kCPU, size);
  if (cuda_runtime() == nullptr) throw Error("this swaflow was built without CUDA.");
  return std::make_unique<GpuBackend>(device, size, device.cuda_graph && device.fast_paths && replayable);
}

}  // namespace swaflow
