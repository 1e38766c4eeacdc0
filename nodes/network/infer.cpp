#include <swaflow/nodes/network/infer.hpp>

#include <deque>
#include <mutex>
#include <numeric>
#include <thread>

#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>

#include <swaflow/core/launcher.hpp>
#include <swaflow/core/memory.hpp>
#include <swaflow/datasets/classes.hpp>
#include <swaflow/model/files/loaders.hpp>
#include <swaflow/model/files/model_file.hpp>
#include <swaflow/model/metrics/metrics.hpp>
#include <swaflow/model/runtime/inference.hpp>
#include <swaflow/nodes/metadata.hpp>
#include <swaflow/nodes/network/device_options.hpp>
#include <swaflow/nodes/transforms/prepare.hpp>
#include <swaflow/nodes/transforms/preprocessing.hpp>
#include <swaflow/pipeline/batch.hpp>

namespace swaflow {
namespace {

/// A larger network has enough work in one batch for many threads, and its copies would take too much memory.
constexpr int max_small_side = 128;
constexpr std::uint64_t max_small_file_bytes = 64 << 20;
/// A generous guess at a copy's memory: its weights, widened and transformed, and the maps of a batch.
constexpr std::uint64_t copy_bytes_a_file_byte = 16;
/// The copies on a machine may take its memory, divided by this.
constexpr int copies_memory_divisor = 4;

/// "cuda:0,cuda:1" as its names. With no GPU, "cuda:all" is "cuda", whose error says why there is none.
std::vector<std::string> device_names(const std::string& list) {
  std::vector<std::string> names;
  if (list != "cuda:all") return boost::split(names, list, boost::is_any_of(","));
  for (int gpu = 0; gpu < gpu_count(); ++gpu) names.push_back(cat("cuda:", gpu));
  return names.empty() ? std::vector<std::string>{"cuda"} : names;
}

/// One of the models whose probabilities are averaged.
struct Member {
  fs::path path;
  ModelInfo info;
  Preprocessor preprocess;
  /// Where each of its classes is among the first model's.
  std::vector<int> places;
  /// One for each name. The kind of model has a say in them.
  std::vector<DeviceConfig> devices;
};

/// How many copies of the models should share the CPU's cores. 0 if they are large, or run elsewhere.
int copies_on_cpu(const std::deque<Member>& members, int cores) {
  std::uint64_t bytes = 0;
  for (const Member& member : members) {
    const bool is_on_cpu = loader_for(member.info).cpu_only || !member.devices.front().gpu;
    std::error_code no_file;
    const std::uint64_t file_bytes = fs::file_size(member.path, no_file);
    if (!is_on_cpu || no_file || member.info.input.size > max_small_side || file_bytes > max_small_file_bytes) return 0;
    bytes += copy_bytes_a_file_byte * file_bytes;
  }
  const std::uint64_t room = memory_limit() / copies_memory_divisor / launch().value_or(Launch{}).local_size;
  return static_cast<int>(std::clamp<std::uint64_t>(room / std::max<std::uint64_t>(bytes, 1), 1, cores));
}

/// A thread for each device, or for each copy of a small model on the CPU. A batch goes to whichever is free, and the
/// graph keeps the results in order.
class InferNode : public Node {
 public:
  explicit InferNode(Infer options) : options_(std::move(options)), names_(device_names(options_.device)) {}

  [[nodiscard]] Execution execution() const override {
    if (copies_ > 0) return {.parallel = true, .own_threads = copies_};
    return {.parallel = names_.size() > 1, .own_threads = static_cast<int>(names_.size()), .itemwise = true};
  }
  void declare(TypeMap& upstream) override {
    upstream.set(ModelChoice{options_.model});
    for (const std::string& other : options_.ensemble) upstream.add(ModelChoice{other});
  }

  void open() override {
    add_member(options_.model);
    for (const std::string& other : options_.ensemble) add_member(other);
    if (names_.size() == 1) divide_cpu();
    const Member& first = members_.front();
    metadata().set(PredictionInfo{first.path, first.info});
    classes_ = std::make_shared<const std::vector<std::string>>(first.info.classes);
    std::vector<std::string> descriptions(first.devices.size());
    std::ranges::transform(first.devices, descriptions.begin(), &DeviceConfig::description);
    context().note(cat("Device: ", loader_for(first.info).cpu_only ? "the CPU" : join(descriptions, "; "),
                       copies_ > 1 ? cat(", for each of up to ", copies_, " copies of the model.") : "."));
    context().note(describe_model(options_.model, first.info));
    if (!options_.ensemble.empty()) context().note(cat("It is averaged with ", join(options_.ensemble), "."));
  }

  void start() override { this_worker(); }

  bool produce(Output& /*out*/) override {
    std::vector<std::string> counts;
    counts.reserve(workers_.size());
    for (const Worker& worker : workers_) counts.push_back(cat(worker.batches, " on ", worker.name));
    if (names_.size() > 1) context().note(cat("Batches: ", join(counts), "."));
    return false;
  }

  void accept(Item& item, Output& out) override {
    Samples batch = std::move(item.value.as<Samples>());
    for (Sample& sample : batch) sample.prediction = {classes_, std::vector<float>(classes_->size())};
    Worker& worker = this_worker();
    worker.batches += !batch.empty();
    for (std::size_t member = 0; member < members_.size() && !batch.empty(); ++member) {
      within_memory(members_[member].devices[worker.index], "Lower --batch-size.",
                    [&] { add_predictions(members_[member], *worker.classifiers[member], batch); });
    }
    unbatch(item, std::move(batch), out);
  }

 private:
  struct Worker {
    std::string name;
    std::size_t index;
    std::thread::id owner;
    std::vector<std::unique_ptr<Classifier>> classifiers{};
    std::uint64_t batches = 0;
  };

  void add_member(const fs::path& model) {
    const fs::path path = find_model(model);
    const ModelInfo info = read_model_info(path);
    const std::vector<std::string>& classes = members_.empty() ? info.classes : members_.front().info.classes;
    std::vector<int> places(classes.size());
    std::iota(places.begin(), places.end(), 0);
    if (info.classes != classes) {
      const auto match = match_classes(info.classes, path.native(), classes, "the first model");
      if (!std::ranges::is_permutation(match.index, places))
        throw UsageError("averaged models need the same classes. ", match.difference);
      places = match.index;
    }
    const int threads = std::max(1, context().threads() / static_cast<int>(names_.size()));
    members_.push_back(
        {path, info, Preprocessor(info.input, context()), std::move(places), devices_for(info, threads)});
  }

  [[nodiscard]] std::vector<DeviceConfig> devices_for(const ModelInfo& info, int threads) const {
    std::vector<DeviceConfig> devices(names_.size());
    std::ranges::transform(names_, devices.begin(), [&](const std::string& name) {
      DeviceConfig device = loader_for(info).choose_device(name, options_.precision, threads);
      device.cuda_graph = options_.cuda_graph;
      return device;
    });
    return devices;
  }

  void divide_cpu() {
    const int cores = std::clamp(static_cast<int>(std::thread::hardware_concurrency()), 1, context().threads());
    copies_ = copies_on_cpu(members_, cores);
    if (copies_ == 0) return;
    for (Member& member : members_) member.devices = devices_for(member.info, cores / copies_);
  }

  void add_predictions(const Member& member, Classifier& classifier, Samples& batch) const {
    // Fitting changes the pixels, and later nodes should see the ones that came in.
    std::vector<LazyImage> fitted(batch.begin(), batch.end());
    std::vector<ImageView> views;
    for (LazyImage& image : fitted) {
      member.preprocess(image);
      views.push_back(image.view());
    }
    const bool with_embeddings = options_.embeddings && &member == &members_.front();
    Scores scores = classifier.score(views, with_embeddings);
    for (std::size_t i = 0; i < batch.size(); ++i) {
      const std::vector<float> probabilities = softmax(scores.logits[i], member.info.temperature);
      if (!std::isfinite(probabilities.front())) throw Error(member.path, ": the model gives NaN. Train it again.");
      Prediction& prediction = batch[i].prediction;
      for (std::size_t c = 0; c < probabilities.size(); ++c) {
        prediction.probabilities[member.places[c]] += probabilities[c] / members_.size();
      }
      if (with_embeddings) prediction.embedding = std::move(scores.embeddings.at(i));
    }
  }

  /// A thread takes the next device at its first call, and loads the model there.
  Worker& this_worker() {
    std::unique_lock lock(mutex_);
    const auto known = std::ranges::find(workers_, std::this_thread::get_id(), &Worker::owner);
    if (known != workers_.end()) return *known;
    const std::size_t index = workers_.size() % names_.size();
    Worker& worker = workers_.emplace_back(names_[index], index, std::this_thread::get_id());
    lock.unlock();
    for (const Member& member : members_) {
      worker.classifiers.push_back(load_classifier(member.path, member.devices[index]));
    }
    return worker;
  }

  Infer options_;
  std::vector<std::string> names_;
  std::deque<Member> members_;
  int copies_ = 0;
  Classes classes_;
  std::mutex mutex_;
  std::deque<Worker> workers_;
};

}  // namespace

std::string describe_model(const fs::path& model, const ModelInfo& info) {
  const auto data = info.training.find("data");
  return cat("Model: ", model.empty() ? "bundled" : find_model(model).string(), " (", info.architecture, ", ",
             info.input.size, " pixels), trained on ",
             data == info.training.end() ? "data that it does not name" : to_string(data->second), ".");
}

Schema<Infer> Infer::schema() {
  return with_device_options(
      Schema<Infer>("infer",
                    "Runs a model on batches, and gives their samples back in order, each with its prediction. "
                    "It divides them among several devices, given as cuda:0,cuda:1 or cuda:all. On the CPU, a small "
                    "model runs as one copy a core.")
          .param("model", &Infer::model, "bundled, fast, a model file or a run's folder. Empty for bundled.",
                 {.adjustable = true})
          .param("ensemble", &Infer::ensemble,
                 "More models with the same classes, whose probabilities are averaged in. Each prepares its own "
                 "images, so leave out prepare.")
          .param("embeddings", &Infer::embeddings, "Also keep the features that the model classifies."));
}
std::unique_ptr<Node> Infer::make() const { return std::make_unique<InferNode>(*this); }

}  // namespace swaflow
