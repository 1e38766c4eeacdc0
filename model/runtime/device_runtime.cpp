#include <swaflow/model/runtime/device_runtime.hpp>

#include <array>
#include <atomic>
#include <thread>

#include <swaflow/core/error.hpp>
#include <swaflow/core/simd.hpp>

namespace swaflow {
namespace {

constinit std::optional<DeviceRuntime> libtorch;
std::atomic<bool> tuned = false;

const char* instruction_set() {
  constexpr std::array names{"SSE2", "AVX2", "AVX512"};
  return names.at(static_cast<std::size_t>(simd::cpu().level));
}

void check_precision(const std::string& precision) {
  for (const char* known : {"auto", "fp32", "tf32", "bf16", "fp16"}) {
    if (precision == known) return;
  }
  throw UsageError("the precision cannot be '", precision, "'. Expected: auto, fp32, tf32, bf16 or fp16.");
}

}  // namespace

RegisteredDeviceRuntime::RegisteredDeviceRuntime(const DeviceRuntime& runtime) { libtorch = runtime; }

bool has_libtorch() { return libtorch.has_value(); }

DeviceConfig choose_cpu(const std::string& name, const std::string& precision, int threads, std::string_view reason) {
  check_precision(precision);
  if (name == "cuda" || name.starts_with("cuda:")) throw Error("cannot use ", name, ": ", reason, ".");
  if (name != "auto" && name != "cpu") {
    throw UsageError("the device cannot be '", name, "'. Expected: auto, cpu, cuda or cuda:N.");
  }
  if (precision == "bf16") throw Error("cannot use ", precision, ": ", reason, ".");
  if (threads <= 0) threads = std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
  return {
      .threads = threads,
      .description = cat("the CPU (", instruction_set(), "), fp32, ", threads, threads == 1 ? " thread" : " threads")};
}

DeviceConfig choose_device(const std::string& name, const std::string& precision, int threads) {
  check_precision(precision);
  if (libtorch) return libtorch->choose_device(name, precision, threads);
  return choose_cpu(name, precision, threads,
                    "it needs the full build of swaflow, which has LibTorch. See docs/install.md");
}

void tune_libtorch() { tuned = true; }
bool is_libtorch_tuned() { return tuned; }

int gpu_count() { return libtorch ? libtorch->gpu_count() : 0; }

void within_memory(const DeviceConfig& device, std::string_view advice, const std::function<void()>& work) try {
  if (libtorch) return libtorch->within_memory(device, advice, work);
  work();
} catch (const std::bad_alloc&) {
  throw Error("this machine is out of memory. ", advice);
}

std::vector<std::pair<std::string, std::string>> device_facts() {
  if (libtorch) return libtorch->device_facts();
  return {{"LibTorch", "none, so models run on the CPU and cannot be trained"}, {"CPU", instruction_set()}};
}

std::unique_ptr<YuNetRunner> make_yunet_runner(std::span<const YuNetFilter> filters, const DeviceConfig& device) {
  if (!libtorch) throw Error("finding faces on a GPU needs the full build of swaflow, which has LibTorch.");
  return libtorch->make_yunet_runner(filters, device);
}

}  // namespace swaflow
