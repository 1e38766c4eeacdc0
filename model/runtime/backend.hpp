#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/DeviceGuard.h>

#include <span>

#include <swaflow/core/image/plan.hpp>
#include <swaflow/model/runtime/cuda_runtime.hpp>
#include <swaflow/model/runtime/device.hpp>
#include <swaflow/model/runtime/yunet_runner.hpp>

namespace swaflow {

at::Device device_of(const DeviceConfig& device);
/// The type that convolutions run in.
at::ScalarType compute_type(const DeviceConfig& device);
/// Whether oneDNN has convolutions in this type on this CPU.
bool onednn_runs(at::ScalarType type);

/// While it lives, this thread's forward passes run on `device`, with its precision and paths.
class DeviceScope {
 public:
  explicit DeviceScope(const DeviceConfig& device);
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope() { exchange(before_); }

  static bool fast_paths();

 private:
  struct Modes {
    bool fast_paths, autocast, cache;
    at::ScalarType type;
  };

  Modes exchange(Modes modes);

  c10::DeviceGuard device_;
  Modes before_;
};

/// A batch on the device, in buffers that the next one reuses.
struct DeviceBatch {
  /// N x 3 x size x size, channels-last.
  at::Tensor images;
  at::Tensor scalars;
};

/// Everything that differs between the CPU and a GPU. This base class is the CPU's.
class Backend {
 public:
  Backend(at::Device device, int size) : device_(device), size_(size) {}
  virtual ~Backend() = default;

  /// Renders the images, with mixup as in Trainer::step, and copies the step's scalars and targets.
  DeviceBatch load(std::span<const ImageView> images, float mix = 1, std::span<const float> scalars = {});
  /// Does `work`. If this `captures`, it must depend only on `inputs` and on tensors that stay where they are. A step
  /// with other work in the middle is given as parts 0 and 1.
  virtual void repeat(const DeviceBatch& /*inputs*/, const std::function<void()>& work, int /*part*/) { work(); }
  /// Whether `repeat` replays its work as a CUDA graph.
  [[nodiscard]] virtual bool captures() const { return false; }
  /// Call it before other large work on the device. It frees the graphs' memory if that work might not fit beside it.
  virtual void make_room() {}

 protected:
  virtual void fill(const DeviceBatch& inputs, std::span<const ImageView> images, float mix,
                    std::span<const float> scalars);
  virtual void on_buffers_moved() {}

 private:
  at::Device device_;
  int size_;
  DeviceBatch buffers_;
};

/// Sets this thread's number of intra-op threads and, after `tune_libtorch`, the allocator.
void use_on_this_thread(const DeviceConfig& device);
/// Sets cuDNN's benchmark mode, after `tune_libtorch`.
void benchmark_convolutions(bool on);
/// `replayable` is as in Network.
std::unique_ptr<Backend> make_backend(const DeviceConfig& device, int size, bool replayable);

/// Does `work` on a GPU stream of this thread's own, so that it does not wait for other threads' work on the device.
void on_side_stream(at::Device device, const std::function<void()>& work);
/// As `make_yunet_runner`.
std::unique_ptr<YuNetRunner> make_libtorch_yunet(std::span<const YuNetFilter> filters, const DeviceConfig& device);

/// Each device that CUDA offers. None in a build without it.
std::vector<Gpu> find_gpus();

/// From now on LibTorch's large CPU tensors reuse their memory, in place of faulting in new pages at every step.
void reuse_tensor_memory();

}  // namespace swaflow
