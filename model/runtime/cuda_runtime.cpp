#include <swaflow/model/runtime/cuda_runtime.hpp>

#include <ATen/cuda/CUDAContext.h>
#include <ATen/cuda/CUDAGraph.h>
#include <c10/cuda/CUDACachingAllocator.h>

#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>

#include <swaflow/model/kernels/render_kernel.hpp>

namespace swaflow {
namespace {

class LibTorchGraph : public CudaGraph {
 public:
  LibTorchGraph(const std::function<void()>& work, LibTorchGraph* sibling) {
    // Other threads may use CUDA meanwhile, as NCCL's watchdog does.
    graph_.capture_begin(sibling != nullptr ? sibling->graph_.pool() : c10::MempoolId_t{0, 0},
                         cudaStreamCaptureModeThreadLocal);
    try {
      work();
    } catch (...) {
      abandon_capture();
      throw;
    }
    graph_.capture_end();
  }

  void replay() override { graph_.replay(); }

 private:
  void abandon_capture() try {
    graph_.capture_end();
  } catch (const c10::Error&) {  // NOLINT(bugprone-empty-catch): it says only that there was an earlier error.
  }

  at::cuda::CUDAGraph graph_;
};

class LibTorchCuda : public CudaRuntime {
 public:
  std::vector<Gpu> gpus() override {
    std::vector<Gpu> all;
    for (at::DeviceIndex index = 0; index < c10::cuda::device_count(); ++index) {
      const cudaDeviceProp& card = *at::cuda::getDeviceProperties(index);
      all.push_back({card.name, card.major, card.minor, card.totalGlobalMem});
    }
    return all;
  }

  void render(const RenderJob& job) override { C10_CUDA_CHECK(launch_render(job, at::cuda::getCurrentCUDAStream())); }

  std::unique_ptr<CudaGraph> capture(const std::function<void()>& work, CudaGraph* sibling) override {
    return std::make_unique<LibTorchGraph>(work, static_cast<LibTorchGraph*>(sibling));
  }

  void empty_cache() override { c10::cuda::CUDACachingAllocator::emptyCache(); }

  std::int64_t free_memory() override {
    std::size_t free = 0;
    std::size_t total = 0;
    C10_CUDA_CHECK(cudaMemGetInfo(&free, &total));
    return static_cast<std::int64_t>(free);
  }

  c10::intrusive_ptr<c10d::Backend> make_nccl(const c10::intrusive_ptr<c10d::Store>& store, c10d::Backend& gloo,
                                              std::chrono::seconds timeout) override {
    const auto options = c10d::ProcessGroupNCCL::Options::create();
    options->timeout = timeout;
    return c10::make_intrusive<c10d::ProcessGroupNCCL>(c10::make_intrusive<c10d::PrefixStore>("nccl", store),
                                                       gloo.getRank(), gloo.getSize(), options);
  }
};

const RegisteredCudaRuntime registered(std::make_unique<LibTorchCuda>());

}  // namespace
}  // namespace swaflow
