#define AT_PER_OPERATOR_HEADERS
#include <ATen/CPUGeneratorImpl.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/detail/CUDAHooksInterface.h>
#include <ATen/native/ForeachUtils.h>
#include <c10/core/CPUAllocator.h>
#include <c10/util/ScopeExit.h>
#include <torch/library.h>

#include <set>

#include <torch/csrc/distributed/c10d/Backend.hpp>

#include <swaflow/model/runtime/cuda_runtime.hpp>
#include <swaflow/tests/model/gpu/fake_gpu.hpp>

namespace swaflow::test::fake_gpu {
namespace {

using at::Device;
using at::Tensor;
using c10::IValue;
using c10::Stream;
using torch::jit::Stack;
using Launches = std::vector<std::function<void()>>;

constexpr at::DeviceIndex device_count = 2;

thread_local at::DeviceIndex current_device = 0;
thread_local std::array<c10::StreamId, device_count> current_streams{};
std::atomic<c10::StreamId> last_stream = 0;
std::atomic<std::int64_t> launch_count = 0, memory = default_memory;
std::atomic<int> graph_count = 0;

std::mutex mutex;
Trace* current_trace = nullptr;
std::map<c10::StreamId, Launches*> capturing;

Device with_index(Device device) { return {at::kCUDA, device.has_index() ? device.index() : current_device}; }

void add_to_trace(const std::function<void(Trace&)>& change) {
  const std::scoped_lock lock(mutex);
  if (current_trace != nullptr) change(*current_trace);
}

/// Null unless the device's current stream is being captured.
Launches* capture_on(Device device) {
  const std::scoped_lock lock(mutex);
  const auto found = capturing.find(current_streams.at(with_index(device).index()));
  return found == capturing.end() ? nullptr : found->second;
}

void sync_host(Device device, const std::string& cause) {
  TORCH_CHECK(capture_on(device) == nullptr, cause, " is not permitted when stream is capturing");
  add_to_trace([](Trace& trace) { ++trace.host_syncs; });
}

/// An event is the number of launches before it.
struct Guard : c10::impl::NoOpDeviceGuardImpl<at::kCUDA> {
  [[nodiscard]] at::DeviceIndex deviceCount() const noexcept override { return device_count; }
  [[nodiscard]] Device getDevice() const override { return {at::kCUDA, current_device}; }
  void setDevice(Device device) const override { uncheckedSetDevice(device); }
  void uncheckedSetDevice(Device device) const noexcept override { current_device = with_index(device).index(); }
  [[nodiscard]] Device exchangeDevice(Device device) const override {
    return {at::kCUDA, std::exchange(current_device, with_index(device).index())};
  }

  [[nodiscard]] Stream getStream(Device device) const noexcept override {
    return Stream(Stream::UNSAFE, with_index(device), current_streams[with_index(device).index()]);
  }
  [[nodiscard]] Stream getStreamFromGlobalPool(Device device, bool /*high_priority*/) const override {
    return Stream(Stream::UNSAFE, with_index(device), ++last_stream);
  }
  [[nodiscard]] Stream exchangeStream(Stream stream) const noexcept override {
    return Stream(Stream::UNSAFE, stream.device(), std::exchange(current_streams[stream.device_index()], stream.id()));
  }

  void record(void** event, const Stream& /*stream*/, at::DeviceIndex index, c10::EventFlag /*flag*/) const override {
    destroyEvent(std::exchange(*event, new std::int64_t(launch_count)), index);
  }
  void destroyEvent(void* event, at::DeviceIndex /*index*/) const noexcept override {
    delete static_cast<std::int64_t*>(event);
  }
  void block(void* /*event*/, const Stream& /*stream*/) const override {}
  void synchronizeEvent(void* event) const override {
    if (*static_cast<std::int64_t*>(event) == launch_count) sync_host(getDevice(), "waiting for an event");
  }
  void synchronizeStream(const Stream& stream) const override { sync_host(stream.device(), "waiting for a stream"); }
};

struct Hooks : at::CUDAHooksInterface {
  explicit Hooks(at::CUDAHooksArgs /*arguments*/) {}
  void init() const override {}
  [[nodiscard]] bool isBuilt() const override { return true; }
  [[nodiscard]] bool hasCUDA() const override { return true; }
  [[nodiscard]] bool hasPrimaryContext(at::DeviceIndex /*index*/) const override { return true; }
  [[nodiscard]] at::Allocator* getPinnedMemoryAllocator() const override { return c10::GetDefaultCPUAllocator(); }
  [[nodiscard]] const at::Generator& getDefaultGenerator(at::DeviceIndex /*index*/) const override {
    return at::detail::getDefaultCPUGenerator();
  }
};

C10_REGISTER_GUARD_IMPL(CUDA, Guard)
const at::RegistererCUDAHooksRegistry hooks("CUDAHooks", at::CUDAHooksRegistry(),
                                            at::RegistererCUDAHooksRegistry::DefaultCreator<Hooks>);

// A tensor on the device is a CPU tensor's memory under the CUDA key. Its storage owns the CPU tensor's.

Tensor in_storage(const Tensor& like, c10::Storage storage, c10::DispatchKey key) {
  Tensor alias = at::detail::make_tensor<c10::TensorImpl>(std::move(storage), c10::DispatchKeySet(key), like.dtype());
  alias.unsafeGetTensorImpl()->set_sizes_and_strides(like.sizes(), like.strides(), like.storage_offset());
  return alias;
}

Tensor device_alias(const Tensor& host, Device device) {
  const auto release = [](void* owner) { delete static_cast<c10::Storage*>(owner); };
  c10::DataPtr data(host.storage().mutable_data(), new c10::Storage(host.storage()), release, device);
  return in_storage(host, {c10::Storage::use_byte_size_t(), host.storage().nbytes(), std::move(data)},
                    c10::DispatchKey::CUDA);
}

Tensor host_alias(const Tensor& tensor) {
  if (tensor.is_cpu()) return tensor;
  return in_storage(tensor, *static_cast<c10::Storage*>(tensor.storage().data_ptr().get_context()),
                    c10::DispatchKey::CPU);
}

Stack map_tensors(Stack values, const std::function<Tensor(const Tensor&)>& change) {
  for (IValue& value : values) {
    if (value.isTensor() && value.toTensor().defined()) value = change(value.toTensor());
    if (!value.isTensorList()) continue;
    std::vector<Tensor> list = value.toTensorVector();
    std::ranges::transform(list, list.begin(), change);
    value = list;
  }
  return values;
}

std::vector<Tensor> tensors_in(const Stack& values) {
  std::vector<Tensor> all;
  map_tensors(values, [&](const Tensor& tensor) { return all.emplace_back(tensor); });
  return all;
}

/// As with CUDA, only a copy may span devices, and only a 0-dim tensor may come from the CPU.
Device common_device(const std::string& name, const Stack& arguments) {
  std::optional<Device> common;
  for (const IValue& value : arguments) {
    if (value.isDevice()) return with_index(value.toDevice());
  }
  for (const Tensor& tensor : tensors_in(arguments)) {
    if (tensor.is_cpu() && (tensor.dim() == 0 || name == "aten::copy_")) continue;
    TORCH_CHECK(name == "aten::copy_" || common.value_or(tensor.device()) == tensor.device(),
                "Expected all tensors to be on the same device, but ", name, " found ", *common, " and ",
                tensor.device());
    common = tensor.device();
  }
  return common.value();
}

bool waits_for_device(const std::string& name, const Stack& arguments) {
  static const std::set<std::string> reading{"aten::_local_scalar_dense", "aten::equal", "aten::nonzero",
                                             "aten::masked_select", "aten::index"};
  if (name != "aten::copy_") return reading.contains(name);
  return arguments[0].toTensor().is_cpu() != arguments[1].toTensor().is_cpu() && !arguments[2].toBool();
}

std::string describe(const c10::OperatorHandle& op, const Stack& arguments) {
  std::ostringstream text;
  text << op.operator_name();
  for (const IValue& value : arguments) {
    if (!value.isTensor() && !value.isTensorList()) text << ' ' << value;
  }
  for (const Tensor& tensor : tensors_in(arguments)) {
    text << ' ' << tensor.scalar_type() << tensor.sizes();
    if (tensor.is_cpu() && tensor.dim() == 0) text << tensor.item<double>();
  }
  return text.str();
}

/// Tensors that differ in type or layout make a _foreach operator loop over them.
std::size_t launches_of(const std::string& name, const Stack& arguments) {
  std::vector<std::vector<Tensor>> lists;
  for (const IValue& value : arguments) {
    if (value.isTensorList() && name.starts_with("aten::_foreach")) lists.push_back(value.toTensorVector());
  }
  const std::vector<at::TensorList> views(lists.begin(), lists.end());
  return lists.empty() || at::native::check_fast_path_restrictions(views) ? 1 : lists.front().size();
}

/// Products of 16-bit numbers are summed in fp32, as on tensor cores. That is also quick on any CPU.
Stack run_on_host(const c10::OperatorHandle& op, Stack values) {
  static const std::set<std::string> products{"aten::convolution", "aten::convolution_backward", "aten::mm"};
  if (!products.contains(op.schema().name())) {
    op.callBoxed(values);
    return values;
  }
  const at::ScalarType type = values.front().toTensor().scalar_type();
  values = map_tensors(values, [&](const Tensor& tensor) {
    TORCH_CHECK(tensor.scalar_type() == type, op.schema().name(), " was given ", type, " and ", tensor.scalar_type());
    return tensor.to(at::kFloat);
  });
  op.callBoxed(values);
  return map_tensors(values, [&](const Tensor& tensor) { return tensor.to(type); });
}

/// A number from the host is a kernel's argument, so a graph keeps its value.
Tensor as_captured(const Tensor& tensor) {
  if (!tensor.is_cpu()) return host_alias(tensor);
  Tensor copy = tensor.clone();
  if (tensor.unsafeGetTensorImpl()->is_wrapped_number()) copy.unsafeGetTensorImpl()->set_wrapped_number(true);
  return copy;
}

std::function<void()> as_launch(const c10::OperatorHandle& op, const Stack& arguments, const Stack& results) {
  return [op, kept = map_tensors(arguments, as_captured), outputs = tensors_in(results)] {
    const std::vector<Tensor> fresh = tensors_in(run_on_host(op, kept));
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (!outputs[i].is_alias_of(fresh[i])) outputs[i].copy_(fresh[i]);
    }
  };
}

/// Every operator's CUDA kernel.
void run_operator(const c10::OperatorHandle& op, Stack* stack) {
  const c10::FunctionSchema& schema = op.schema();
  const c10::AliasInfo* alias = schema.returns().empty() ? nullptr : schema.returns().front().alias_info();
  const bool is_view = alias != nullptr && !alias->isWrite();
  if (is_view) return op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), stack);

  const Stack arguments = torch::jit::pop(*stack, schema.arguments().size());
  const Device device = common_device(schema.name(), arguments);
  if (waits_for_device(schema.name(), arguments)) sync_host(device, schema.name());
  Stack on_host = map_tensors(arguments, host_alias);
  for (IValue& value : on_host) {
    if (value.isDevice()) value = Device(at::kCPU);
  }
  Stack results = run_on_host(op, on_host);

  if (!schema.name().starts_with("aten::empty")) {
    ++launch_count;
    add_to_trace([&](Trace& trace) {
      trace.operators.insert(trace.operators.end(), launches_of(schema.name(), arguments), describe(op, arguments));
    });
    if (Launches* launches = capture_on(device)) launches->push_back(as_launch(op, arguments, results));
  }
  results = map_tensors(results, [&](const Tensor& result) {
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      if (on_host[i].isTensor() && on_host[i].toTensor().is_same(result)) return arguments[i].toTensor();
    }
    return device_alias(result, device);
  });
  stack->insert(stack->end(), results.begin(), results.end());
}

/// It runs its work as it records it, so its first replay has nothing left to do.
class Graph : public CudaGraph {
 public:
  explicit Graph(const std::function<void()>& work) {
    const c10::StreamId stream = current_streams.at(current_device);
    TORCH_CHECK(stream != 0, "CUDA graphs must be captured on a non-default stream");
    add_to_trace([](Trace& trace) { ++trace.captures; });
    std::unique_lock lock(mutex);
    capturing[stream] = &launches_;
    lock.unlock();
    const auto end_capture = c10::make_scope_exit([&] {
      lock.lock();
      capturing.erase(stream);
    });
    work();
    ++graph_count;
  }
  ~Graph() override { --graph_count; }

  void replay() override {
    ++launch_count;
    add_to_trace([](Trace& trace) { ++trace.replays; });
    if (std::exchange(has_just_run_, false)) return;
    for (const auto& launch : launches_) launch();
  }

 private:
  Launches launches_;
  bool has_just_run_ = true;
};

/// Gloo does its work. Like NCCL it does not notice a lost rank: it waits until it is aborted, and reports nothing.
class Nccl : public c10d::Backend {
 public:
  explicit Nccl(c10d::Backend& gloo) : Backend(gloo.getRank(), gloo.getSize()), gloo_(gloo) {}

  c10::intrusive_ptr<c10d::Work> broadcast(std::vector<Tensor>& tensors,
                                           const c10d::BroadcastOptions& options) override {
    std::vector host{host_alias(tensors.at(0))};
    return c10::make_intrusive<Collective>(gloo_.broadcast(host, options), is_aborted_);
  }
  c10::intrusive_ptr<c10d::Work> allreduce(std::vector<Tensor>& tensors,
                                           const c10d::AllreduceOptions& options) override {
    TORCH_CHECK(capture_on(tensors.at(0).device()) == nullptr, "a collective was captured");
    std::vector host{host_alias(tensors.at(0))};
    return c10::make_intrusive<Collective>(gloo_.allreduce(host, options), is_aborted_);
  }
  void abort() override {
    is_aborted_ = true;
    is_aborted_.notify_all();
  }

 private:
  struct Collective : c10d::Work {
    Collective(c10::intrusive_ptr<c10d::Work> work, const std::atomic<bool>& flag)
        : host(std::move(work)), is_aborted(flag) {}

    bool wait(std::chrono::milliseconds timeout) override try {
      return host->wait(timeout);
    } catch (const std::exception&) {
      is_aborted.wait(false);
      return true;
    }

    c10::intrusive_ptr<c10d::Work> host;
    const std::atomic<bool>& is_aborted;
  };

  c10d::Backend& gloo_;
  std::atomic<bool> is_aborted_ = false;
};

class Runtime : public CudaRuntime {
 public:
  std::vector<Gpu> gpus() override { return std::vector(device_count, Gpu{"fake", 9, 0, default_memory}); }
  void render(const RenderJob& job) override {
    TORCH_CHECK(job.count > 0, "invalid configuration argument");
    ++launch_count;
    for (int image = 0; image < job.count; ++image) {
      for (int i = 0; i < job.blocks_per_image() * RenderJob::block_threads; ++i) {
        job.run_thread(image, i / RenderJob::block_threads, i % RenderJob::block_threads);
      }
    }
  }
  std::unique_ptr<CudaGraph> capture(const std::function<void()>& work, CudaGraph* /*sibling*/) override {
    return std::make_unique<Graph>(work);
  }
  void empty_cache() override {}
  std::int64_t free_memory() override { return memory - graph_count * graph_bytes; }
  c10::intrusive_ptr<c10d::Backend> make_nccl(const c10::intrusive_ptr<c10d::Store>& /*store*/, c10d::Backend& gloo,
                                              std::chrono::seconds /*timeout*/) override {
    return c10::make_intrusive<Nccl>(gloo);
  }
};

const RegisteredCudaRuntime runtime(std::make_unique<Runtime>());

}  // namespace

Trace trace(const std::function<void()>& work) {
  const auto trace_into = [](Trace* trace) {
    const std::scoped_lock lock(mutex);
    current_trace = trace;
  };
  Trace seen;
  trace_into(&seen);
  const auto stop = c10::make_scope_exit([&] { trace_into(nullptr); });
  work();
  return seen;
}

int live_graphs() { return graph_count; }
void set_memory(std::int64_t bytes) { memory = bytes; }

}  // namespace swaflow::test::fake_gpu

// The rest are made of these, here as with CUDA.
TORCH_LIBRARY_IMPL(aten, CUDA, library) {  // NOLINT
  const std::set<std::string> composite{"aten::convolution", "aten::_convolution", "aten::convolution_backward",
                                        "aten::copy_"};
  for (const c10::OperatorName& name : c10::Dispatcher::singleton().getAllOpNames()) {
    const auto op = c10::Dispatcher::singleton().findSchema(name);
    if (!op || !name.name.starts_with("aten::")) continue;
    const bool is_foreach = name.name.starts_with("aten::_foreach");
    if (!op->hasKernelForDispatchKey(c10::DispatchKey::CPU) && !is_foreach && !composite.contains(name.name)) continue;
    library.impl(toString(name).c_str(),
                 torch::CppFunction::makeFromBoxedFunction<&swaflow::test::fake_gpu::run_operator>());
  }
}
