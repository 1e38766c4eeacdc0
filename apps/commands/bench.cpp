#include <format>
#include <fstream>

#include <nlohmann/json.hpp>

#include <swaflow/apps/commands/commands.hpp>
#include <swaflow/apps/console.hpp>
#include <swaflow/apps/meter.hpp>
#include <swaflow/apps/runner.hpp>
#include <swaflow/apps/signals.hpp>
#include <swaflow/core/outputs.hpp>
#include <swaflow/datasets/shards/shard.hpp>
#include <swaflow/model/runtime/inference.hpp>
#include <swaflow/model/training/trainer.hpp>
#include <swaflow/nodes/nodes.hpp>

namespace swaflow::app {
namespace {

using Json = nlohmann::ordered_json;

constexpr int side = InputSpec{}.size;
/// What the paper's network takes for an image when it is computed plainly.
constexpr double forward_gflop = 5.57;
constexpr double step_gflop = 16.5;

/// The loader's warm-up.
constexpr int first_batches = 8;

/// The mean and the deviation of the values, averaged over the first batches.
using Moments = std::array<double, 2>;

void add_moments(const Tensors& batch, Moments& moments) {
  cv::Scalar mean;
  cv::Scalar deviation;
  cv::meanStdDev(cv::Mat(batch.shape[0], 3 * side * side, CV_32F, batch.values.get()), mean, deviation);
  moments = {moments[0] + mean[0] / first_batches, moments[1] + deviation[0] / first_batches};
}

/// getrusage's peak starts from that of the parent process.
int peak_megabytes() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != "VmHWM:";) {
  }
  std::int64_t kilobytes = 0;
  status >> kilobytes;
  return static_cast<int>(kilobytes / 1024);
}

Json metrics_of(const Meter& meter) {
  StopOnSignal::throw_if_signalled();
  return {{"images_per_second", meter.images_per_second()},
          {"cpu_seconds_per_image", meter.cpu_seconds_per_image()},
          {"peak_megabytes", peak_megabytes()}};
}

Json with_ceiling(Json metrics, const Ceiling& ceiling) {
  metrics["serial_ceiling"] = ceiling.images_per_second;
  metrics["serial_stage"] = ceiling.stage;
  metrics["usable_cores"] = ceiling.images_per_second * metrics["cpu_seconds_per_image"].get<double>();
  return metrics;
}

Json with_ceiling(const Meter& meter) {
  Json metrics = metrics_of(meter);
  return with_ceiling(std::move(metrics), meter.ceiling());
}

class Bench {
 public:
  explicit Bench(const Arguments& arguments)
      : data_(arguments.words[0]),
        model_(arguments.get("model", "bundled")),
        threads_(arguments.number("threads", 0, 1, 1024)),
        batch_(arguments.number("batch-size", 64, 2, 4096)),
        seconds_(arguments.number("seconds", 10, 1, 86400)),
        device_options_{"--device", arguments.get("device", "auto"), "--precision", arguments.get("precision", "auto")},
        device_(choose_device(device_options_[1], device_options_[3], threads_)) {
    device_.cuda_graph = !arguments.has("no-cuda-graph");
    std::string name = fs::temp_directory_path() / "swaflow-bench-XXXXXX";
    if (::mkdtemp(name.data()) == nullptr) throw Error(name, ": cannot make this folder. Set TMPDIR.");
    scratch_ = name;
  }
  Bench(const Bench&) = delete;
  Bench& operator=(const Bench&) = delete;
  ~Bench() {
    std::error_code ignored;
    fs::remove_all(scratch_, ignored);
  }

  [[nodiscard]] const DeviceConfig& device() const { return device_; }

  /// Profiling would slow so light a job, so it has a short run of its own.
  Json loader() {
    constexpr int profiled_seconds = 1;
    Meter timed(seconds_, first_batches);
    Moments moments{};
    load(timed, &moments);
    Json metrics = metrics_of(timed);
    // To compare with another loader's.
    metrics["moments"] = moments;

    const SerialProfiler profiler;
    Meter profiled(profiled_seconds, first_batches);
    const Report report = load(profiled);
    StopOnSignal::throw_if_signalled();
    return with_ceiling(std::move(metrics), ceiling_of(report, profiler));
  }

  /// From the start, since the first nodes may be through all the photos before the last has one.
  Json label() {
    const SerialProfiler profiler;
    Meter meter(seconds_, 0);
    const auto tick = [&](const Progress& progress) { return meter.tick(progress.done); };
    const Report report = run({"label", data_, "--model", model_, "--out", scratch_ / "faces.csv"}, tick);
    Json metrics = metrics_of(meter);
    return with_ceiling(std::move(metrics), ceiling_of(report, profiler));
  }

  Json infer() {
    const auto classifier = load_classifier(untrained_model(), device_);
    return repeat_one_batch([&](std::span<const ImageView> views) { classifier->score(views, false); });
  }

  Json step() {
    const ModelInfo info = network();
    Trainer trainer(info, {.backbone = "none"}, device_);
    const std::vector<float> targets(batch_ * info.classes.size(), 1.0F / static_cast<float>(info.classes.size()));
    return repeat_one_batch([&](std::span<const ImageView> views) { trainer.step(views, targets, 1, 2e-4); });
  }

  Json eval() {
    return command(
        {"eval", data_ / "train", "--model", untrained_model(), "--set", cat("evaluate.out=", scratch_ / "eval")});
  }

  Json train() {
    return command({"train", data_, "--out", scratch_ / "run", "--recipe", "paper", "--backbone", "none", "--quiet"});
  }

 private:
  [[nodiscard]] bool is_packed() const { return !shard_files(data_ / "train").empty(); }
  /// A GPU captures its graph at the fourth step.
  [[nodiscard]] int warm_up() const { return device_.gpu ? 10 : 1; }

  Report load(Meter& meter, Moments* moments = nullptr) {
    Graph graph({.threads = threads_, .stop = signals_.token()});
    std::uint64_t images = 0;
    const auto samples = is_packed() ? graph.source(ReadShards{data_ / "train", true, 1'000'000})
                                     : graph.source(ReadDataset{.path = data_}) | Decode{.at_least = side};
    samples | Resize{{side, side}} | Flip{} | Normalize{} | RandomErasing{.scale = {0.02, 0.25}} | Batch(batch_) |
        ToTensors{} | sink("time", [&](const Tensors& batch) {
          if (moments && images < std::uint64_t{first_batches} * batch_) add_moments(batch, *moments);
          images += batch.labels.size();
          if (!meter.tick(images)) graph.stop();
        });
    return graph.run();
  }

  [[nodiscard]] ModelInfo network() const {
    if (!is_packed())
      throw Error(data_, " is not packed, so only --job loader or label can use it. Run 'swaflow pack'.");
    return {.classes = ShardSet(data_ / "train").classes()};
  }

  [[nodiscard]] fs::path untrained_model() const {
    Trainer(network(), {.backbone = "none"}, {.threads = device_.threads})
        .save_model(scratch_ / "model", network(), false);
    return scratch_ / "model";
  }

  Json repeat_one_batch(const std::function<void(std::span<const ImageView>)>& work) {
    const ShardSet shards(data_ / "train");
    Samples batch;
    for (std::size_t row = 0; std::ssize(batch) < batch_; row = (row + 1) % shards.size()) {
      if (shards.record(row).status == "ok") batch.emplace_back(shards.pixels(row));
    }
    const std::vector<ImageView> views = views_for(batch, {});
    SerialProfiler profiler;
    Meter meter(seconds_, warm_up(), &profiler);
    std::uint64_t images = 0;
    do {
      const SerialProfiler::Scope scope(&profiler.counter("network"));
      work(views);
    } while (meter.tick(images += batch_) && !signals_.token().stop_requested());
    return with_ceiling(meter);
  }

  Json command(std::vector<std::string> line) {
    line.push_back(cat("--batch-size=", batch_));
    const SerialProfiler profiler;
    Meter meter(seconds_, warm_up(), &profiler);
    run(std::move(line), [&](const Progress& progress) {
      const bool ends_batch = progress.task == "train" || progress.done % batch_ == 0;
      return !ends_batch || meter.tick(progress.done);
    });
    return with_ceiling(meter);
  }

  /// The very graph that the command line would run, for as long as `goes_on` says.
  Report run(std::vector<std::string> line, const std::function<bool(const Progress&)>& goes_on) {
    line.insert(line.end(), device_options_.begin(), device_options_.end());
    line.push_back(cat("--set=", line.front() == "train" ? "train" : "infer",
                       ".cuda_graph=", to_string(to_setting(device_.cuda_graph))));
    Graph graph({.threads = threads_, .stop = signals_.token(), .on_progress = [&](const Progress& progress) {
                   if (!goes_on(progress)) graph.stop();
                 }});
    graph_of(line).build(graph, registry());
    return graph.run();
  }

  fs::path data_, scratch_;
  std::string model_;
  int threads_, batch_, seconds_;
  std::vector<std::string> device_options_;
  DeviceConfig device_;
  StopOnSignal signals_;
};

struct Job {
  std::string name;
  Json (Bench::*measure)();
  double gflop;
  /// Otherwise it runs only when it is named.
  bool is_default = true;
};

/// In the order of their memory, since the peak is that of the process.
const std::vector<Job> jobs{{"loader", &Bench::loader, 0},         {"infer", &Bench::infer, forward_gflop},
                            {"eval", &Bench::eval, forward_gflop}, {"step", &Bench::step, step_gflop},
                            {"train", &Bench::train, step_gflop},  {"label", &Bench::label, 0, false}};

void perform(const Arguments& arguments) {
  std::vector<Job> chosen = jobs;
  std::erase_if(chosen, [&](const Job& job) {
    return arguments.has("job") ? arguments.get("job") != job.name : !job.is_default;
  });
  if (chosen.empty()) {
    throw UsageError("--job cannot be ", arguments.get("job"),
                     ". Expected: loader, infer, eval, step, train or label.");
  }
  if (arguments.has("model") && arguments.get("job") != "label") {
    throw UsageError("--model is for --job label. The other jobs measure the paper's network.");
  }
  Bench bench(arguments);
  Console(false).note(cat("Device: ", bench.device().description, "."));
  Json all;
  for (const Job& job : chosen) all[job.name] = (bench.*job.measure)();

  const double peak = chosen.back().gflop > 0 ? matrix_multiply_gflops(bench.device()) : 0;
  std::string text = std::format("{:<8}{:>10}{:>14}{:>9}{:>15}{:>11}{:>7}  {}\n", "job", "images/s", "CPU ms/image",
                                 "peak MB", "share of peak", "ceiling/s", "cores", "serial stage");
  for (const Job& job : chosen) {
    Json& metrics = all[job.name];
    const double rate = metrics["images_per_second"];
    if (job.gflop > 0) metrics["share_of_peak"] = rate * job.gflop / peak;
    text +=
        std::format("{:<8}{:>10.1f}{:>14.3f}{:>9}{:>15}{:>11.0f}{:>7.0f}  {}\n", job.name, rate,
                    1000 * metrics["cpu_seconds_per_image"].get<double>(), metrics["peak_megabytes"].get<int>(),
                    job.gflop > 0 ? percent(metrics["share_of_peak"], 0) : "", metrics["serial_ceiling"].get<double>(),
                    metrics["usable_cores"].get<double>(), metrics["serial_stage"].get<std::string>());
  }
  text +=
      "The ceiling is the rate at which the busiest serial stage is full, and takes that many cores. Both are "
      "computed from CPU time.\n";
  if (peak > 0 && !bench.device().gpu) {
    text += "This network divides each batch among the threads, so its ceiling rises with --threads.\n";
  }
  if (peak > 0) {
    all["matrix_multiply_gflops"] = peak;
    text += std::format(
        "Matrices multiply at {:.0f} GFLOP/s. The share of peak counts the plain network's work, so it may pass "
        "100%.\n",
        peak);
  }
  write_output("-", arguments.has("json") ? all.dump() + "\n" : text);
}

}  // namespace

Command bench() {
  return {"bench",
          "DATA",
          "Measure the loader, the paper's network or labelling, and how many cores each can use.",
          {"bench data", "bench my_class_folders --job loader", "bench photos --job label --model fast"},
          {{"job", "loader|infer|eval|step|train|label",
            "Only this one. infer and step use one batch; eval and train are end to end. label takes photos, and runs "
            "only when named."},
           {"model", "bundled|fast|FILE|RUN", "For --job label. The default is bundled."},
           {"seconds", "N", "How long to time each (10)."},
           {"batch-size", "N", "Images at a time (64), except for label."},
           {"threads", "N", "The most threads in each pool. The default is every core."},
           device_option("infer"),
           precision_option("infer"),
           {"no-cuda-graph", "", "On a GPU, launch each kernel on its own."},
           {"json", "", "Print one JSON object."}},
          {},
          perform};
}

}  // namespace swaflow::app
