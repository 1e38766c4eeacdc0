#include <swaflow/model/runtime/device.hpp>

#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <ATen/Version.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/version.h>

#include <swaflow/core/launcher.hpp>
#include <swaflow/core/schema.hpp>
#include <swaflow/core/simd.hpp>
#include <swaflow/model/runtime/backend.hpp>
#include <swaflow/model/runtime/device_runtime.hpp>

namespace swaflow {
namespace {

#ifdef SWAFLOW_CUDA
constexpr const char* no_gpu = "CUDA finds no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES";
#else
constexpr const char* no_gpu = "this swaflow was built without CUDA; build it with SWAFLOW_CUDA=1";
#endif

bool cpu_has_bf16() { return simd::cpu().bf16 && onednn_runs(at::kBFloat16); }

/// The first generations with tensor cores for fp16, and for bf16 and TF32.
constexpr int volta = 7, ampere = 8;

bool has_bf16(const Gpu& gpu) { return gpu.major >= ampere; }

std::optional<int> choose_gpu(const std::string& name, const std::vector<Gpu>& gpus) {
  // Slurm may show each task only its own GPU, as number 0.
  int index = gpus.empty() ? 0 : launch().value_or(Launch{}).local_rank % static_cast<int>(gpus.size());
  if (name == "auto") return gpus.empty() ? std::nullopt : std::optional(index);
  const bool numbered = name.starts_with("cuda:") && Codec<int>::read({{name.substr(5)}}, index) && index >= 0;
  if (name != "cuda" && !numbered) {
    throw UsageError("the device cannot be '", name, "'. Expected: auto, cpu, cuda or cuda:N.");
  }
  if (gpus.empty()) throw Error("cannot use ", name, ": ", no_gpu, ", or set 'device' to cpu.");
  if (index >= std::ssize(gpus)) throw Error("cannot use ", name, ": the last GPU is cuda:", gpus.size() - 1, ".");
  return index;
}

DeviceConfig choose_libtorch_device(const std::string& name, const std::string& precision, int threads) {
  DeviceConfig device{.threads = threads > 0 ? threads : at::get_num_threads()};
  const std::vector<Gpu> gpus = name == "cpu" ? std::vector<Gpu>() : find_gpus();
  if (name != "cpu") device.gpu = choose_gpu(name, gpus);
  const bool native = device.gpu ? has_bf16(gpus[*device.gpu]) : cpu_has_bf16();
  device.bf16 = precision == "auto" ? native : precision == "bf16";
  const std::string number = device.bf16 ? cat("bf16", native ? "" : " (emulated, so slow)") : "fp32";
  if (!device.gpu) {
    device.description = cat("the CPU (", at::get_cpu_capability(), "), ", number, ", ", device.threads,
                             device.threads == 1 ? " thread" : " threads");
    return device;
  }
  const std::string gpu = cat("cuda:", *device.gpu, " (", gpus[*device.gpu].name, ")");
  if (device.bf16 && !native) throw Error(gpu, " has no bf16. Set 'precision' to fp32.");
  device.tf32 = precision == "tf32" && gpus[*device.gpu].major >= ampere;
  device.fp16 = precision == "fp16" && gpus[*device.gpu].major >= volta;
  device.description = cat(gpu, ", ", device.tf32 || device.fp16 ? precision : number);
  return device;
}

int libtorch_gpu_count() { return static_cast<int>(find_gpus().size()); }

void within_libtorch_memory(const DeviceConfig& device, std::string_view advice,
                            const std::function<void()>& work) try {
  work();
} catch (const c10::Error& error) {
  // Only the caching allocator has a type for it. These are its words, and CUDA's, cuBLAS's, cuDNN's and the CPU's.
  const auto says = [&](const char* words) { return error.msg().find(words) != std::string::npos; };
  // cuDNN's search for an algorithm hides why each one failed.
  if (device.gpu && says("unable to find an engine")) {
    throw Error("cuDNN found no algorithm that it could run, so cuda:", *device.gpu, " is probably out of memory. ",
                advice);
  }
  if (!says("out of memory") && !says("_ALLOC") && !says("can't allocate memory")) throw;
  throw Error(device.gpu ? cat("cuda:", *device.gpu) : "this machine", " is out of memory. ", advice);
}

std::vector<std::pair<std::string, std::string>> libtorch_facts() {
  std::vector<std::pair<std::string, std::string>> facts{
      {"LibTorch", cat(TORCH_VERSION, at::hasMKLDNN() ? ", with oneDNN" : ", without oneDNN")},
      {"CPU", cat(at::get_cpu_capability(), cpu_has_bf16() ? ", with bf16" : ", without bf16")}};
  const std::vector<Gpu> gpus = find_gpus();
  if (gpus.empty()) facts.emplace_back("GPU", cat("none: ", no_gpu));
  for (int index = 0; const Gpu& gpu : gpus) {
    facts.emplace_back(cat("cuda:", index++), cat(gpu.name, ", compute capability ", gpu.major, ".", gpu.minor, ", ",
                                                  gpu.memory >> 20, " MiB", has_bf16(gpu) ? ", with bf16" : ""));
  }
  return facts;
}

const RegisteredDeviceRuntime libtorch_runtime({choose_libtorch_device, libtorch_gpu_count, within_libtorch_memory,
                                                libtorch_facts, make_libtorch_yunet});

}  // namespace

at::Device device_of(const DeviceConfig& device) {
  return device.gpu ? at::Device(at::kCUDA, static_cast<at::DeviceIndex>(*device.gpu)) : at::Device(at::kCPU);
}

bool onednn_runs(at::ScalarType type) {
  static const bool bf16 = [] {
    const auto ask = c10::Dispatcher::singleton().findSchema({"mkldnn::_is_mkldnn_bf16_supported", ""});
    torch::jit::Stack answer;
    if (ask) ask->callBoxed(answer);
    return ask && answer.front().toBool();
  }();
  return type == at::kFloat ? at::hasMKLDNN() : bf16;
}

double matrix_multiply_gflops(const DeviceConfig& device) {
  use_on_this_thread(device);
  const auto options = at::device(device_of(device)).dtype(compute_type(device));
  constexpr std::int64_t first_side = 256, last_side = 8192;
  constexpr double slow_seconds = 0.05;
  constexpr int rounds = 6;
  double best = 0;
  double seconds = 0;
  // The matrices grow until a product is slow, which for emulated bf16 is soon.
  for (std::int64_t side = first_side; side <= last_side && seconds < slow_seconds; side *= 2) {
    const at::Tensor square = at::ones({side, side}, options);
    const at::Tensor map = square.view({1, 32, -1, side}).permute({0, 3, 1, 2});
    // A 1 x 1 convolution is the same product by another library, which on some CPUs is the faster one.
    for (int round = 0; round < rounds; ++round) {
      const auto start = std::chrono::steady_clock::now();
      const at::Tensor product = round % 2 == 0 ? square.mm(square) : at::conv2d(map, square.view({side, side, 1, 1}));
      static_cast<void>(product[0][0].cpu());
      seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
      best = std::max(best, 2e-9 * std::pow(side, 3) / seconds);
    }
  }
  return best;
}

}  // namespace swaflow
