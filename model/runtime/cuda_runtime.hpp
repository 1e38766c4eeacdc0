#pragma once

#include <c10/util/intrusive_ptr.h>

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <swaflow/model/kernels/render_job.hpp>

namespace c10d {
class Backend;
class Store;
}  // namespace c10d

namespace swaflow {

struct Gpu {
  std::string name;
  int major = 0, minor = 0;
  std::uint64_t memory = 0;
};

class CudaGraph {
 public:
  virtual ~CudaGraph() = default;
  virtual void replay() = 0;
};

/// The calls that only a CUDA build can make, each on the current device and stream. The rest of the GPU path uses
/// LibTorch's generic devices, streams and events, so every build has it, and the tests run it on a fake device.
class CudaRuntime {
 public:
  virtual ~CudaRuntime() = default;

  virtual std::vector<Gpu> gpus() = 0;
  virtual void render(const RenderJob& job) = 0;
  /// Records `work` without running it. The graph shares the memory pool of `sibling`, unless that is null.
  /// If it fails, it throws the first error.
  virtual std::unique_ptr<CudaGraph> capture(const std::function<void()>& work, CudaGraph* sibling) = 0;
  /// Frees the blocks that LibTorch's allocator has cached.
  virtual void empty_cache() = 0;
  /// In bytes. Cached blocks count as used.
  virtual std::int64_t free_memory() = 0;
  /// For the ranks of `gloo`, which outlives it. It connects on first use.
  virtual c10::intrusive_ptr<c10d::Backend> make_nccl(const c10::intrusive_ptr<c10d::Store>& store, c10d::Backend& gloo,
                                                      std::chrono::seconds timeout) = 0;
};

/// Null in a build without CUDA.
CudaRuntime* cuda_runtime();

/// Defining one sets `cuda_runtime()` as its library is loaded.
struct RegisteredCudaRuntime {
  explicit RegisteredCudaRuntime(std::unique_ptr<CudaRuntime> runtime);
};

}  // namespace swaflow
