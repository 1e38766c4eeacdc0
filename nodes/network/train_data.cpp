#include <swaflow/nodes/network/train_data.hpp>

#include <numeric>

#include <swaflow/datasets/classes.hpp>
#include <swaflow/model/files/model_file.hpp>
#include <swaflow/model/runtime/architectures.hpp>
#include <swaflow/nodes/transforms/prepare.hpp>
#include <swaflow/nodes/transforms/preprocessing.hpp>

namespace swaflow {
namespace {

constexpr int max_source_size = 4096;

/// The train node itself makes the images grey, after all other steps.
bool makes_gray(const Train& options, const DataInfo& data) { return options.color == "gray" && !data.all_gray; }

void add_preprocessing(const Train& options, const Context& context, InputSpec& input) {
  const int last = context.inputs() - 1;
  input.steps = last > 0 ? validation_steps(context, last, input) : steps_without_augmentation(context, last, input);
  if (input.steps.empty()) return;
  if (makes_gray(options, data_of(context.input()))) input.steps.push_back({"gray", {{"p", to_setting(1)}}});
  // A crop or a border counts pixels, so a larger face must first shrink to the size of the data's.
  const int largest = data_of(context.input(last)).largest_side;
  const bool counts_pixels = input.steps.front().kind != "resize";
  if (counts_pixels && !input.source_size && largest <= max_source_size) input.source_size = largest;
}

/// A class with no labelled image counts as having one.
std::vector<float> class_weights(const Train& options, const ModelInfo& info, const DataInfo& data) {
  const double common_count = options.rare_below * std::reduce(data.class_counts.begin(), data.class_counts.end(), 0.0);
  std::vector<float> weights;
  for (const std::string& name : info.classes) {
    const int place = find_class(*data.classes, name);
    const std::uint64_t count = place >= 0 && place < std::ssize(data.class_counts) ? data.class_counts[place] : 0;
    const double capped = std::min(static_cast<double>(count), common_count);
    weights.push_back(std::pow(std::max(capped, 1.0), -options.logit_adjustment));
  }
  return weights;
}

std::uint64_t fingerprint(const Samples& samples) {
  std::uint64_t key = 0;
  for (const Sample& sample : samples) key = scramble(key ^ key_of(sample.name()));
  return key;
}

void keep_slice(const RankSlice& slice, Samples& samples) {
  samples.resize(slice.first + slice.count);
  samples.erase(samples.begin(), samples.begin() + slice.first);
}

}  // namespace

ModelInfo model_to_train(const Train& options, const Context& context) {
  const DataInfo data = data_of(context.input());
  ModelInfo info{.architecture = options.architecture};
  if (!options.model.empty()) info = read_model(find_model(options.model)).info;
  for (const auto& [key, setting] : options.settings) info.settings[key] = setting;
  info.input.size = options.input_size.value_or(info.input.size);
  if (!options.keeps_model_input()) {
    info.input.gray = options.color == "auto" ? data.all_gray : options.color == "gray";
    info.input.source_size = data.largest_side < info.input.size ? std::optional(data.largest_side) : std::nullopt;
  }
  info.input.steps.clear();
  if (options.store_preprocessing) add_preprocessing(options, context, info.input);
  info.settings = complete_network_settings(info);
  info.classes = options.classes.empty() ? *data.classes : options.classes;
  if (info.classes.size() < 2 && (options.model.empty() || !options.classes.empty()))
    throw Error("training needs two classes or more, and the data names ", info.classes.size(), ".");
  info.framing = data.framing;
  info.temperature = 1;
  info.mirror = options.mirror;
  return info;
}

void keep_from_start(const Train& options, const ModelInfo& start, ModelInfo& info) {
  std::vector<std::string> classes = options.classes.empty() ? start.classes : std::vector<std::string>{};
  for (const std::string& name : info.classes) {
    // Weights are matched by the starting model's spelling.
    const int known = find_class(start.classes, name);
    if (find_class(classes, name) < 0) classes.push_back(known >= 0 ? start.classes[known] : name);
  }
  info.classes = std::move(classes);
  if (options.distill == 0) return;
  info.temperature = start.temperature;
  info.mirror = info.mirror || start.mirror;
}

Settings run_identity(const Train& options, const Context& context, const ModelInfo& info) {
  Settings all = context.lineage();
  const auto has_default = [&](const std::string& key, const Setting& setting) {
    ModelInfo without = info;
    without.settings.erase(key);
    try {
      return complete_network_settings(without).at(key) == setting;
    } catch (const UsageError&) {
      return false;
    }
  };
  for (const auto& [key, setting] : info.settings) {
    all[cat(context.name(), ".", key)] = setting;
    if (has_default(key, setting)) all[at_default_key].words.push_back(cat(context.name(), ".", key));
  }
  all["data_hash"] = to_setting(data_of(context.input()).hash);
  if (context.inputs() > 1) all["validation_hash"] = to_setting(data_of(context.input(1)).hash);
  if (!options.model.empty()) all["starting_model_hash"] = to_setting(model_hash(find_model(options.model)));
  return all;
}

BatchMaker::BatchMaker(const Train& options, const ModelInfo& info, const DataInfo& data)
    : index_(info.classes),
      input_{info.input.size},
      class_weights_(class_weights(options, info, data)),
      uses_votes_(options.targets == "votes"),
      makes_gray_(makes_gray(options, data)) {
  // Otherwise the data is what the model is learning to expect. Either way, the graph has applied the other steps.
  if (options.keeps_model_input()) {
    const InputSpec start = read_model_info(find_model(options.model)).input;
    input_ = {info.input.size, start.gray, start.source_size};
  }
}

/// Empty if the sample has no known class.
std::vector<float> BatchMaker::target_of(const Sample& sample) {
  std::vector<float> row(index_.classes().size());
  const auto add = [&](int label, float weight) {
    if (const int place = index_(sample, label); place >= 0) row[place] += weight * class_weights_[place];
  };
  const std::vector<float>& votes = sample.record.votes;
  if (uses_votes_ && std::ranges::any_of(votes, [](float count) { return count > 0; })) {
    for (int label = 0; label < std::ssize(votes); ++label) add(label, votes[label]);
  } else {
    add(sample.record.label, 1);
  }
  const float total = std::accumulate(row.begin(), row.end(), 0.0F);
  if (total == 0) return {};
  for (float& weight : row) weight /= total;
  return row;
}

std::vector<ImageView> BatchMaker::views_of(Samples& samples) const {
  for (Sample& sample : samples) {
    if (makes_gray_ && sample.view().channels == 3) sample.make_gray();
  }
  return views_for(samples, input_);
}

TrainingBatch BatchMaker::training(Samples& samples, std::optional<Rank> rank) {
  std::erase_if(samples, [&](const Sample& sample) { return target_of(sample).empty(); });
  TrainingBatch batch{.mix = samples.empty() ? 1 : samples.front().mix, .fingerprint = rank ? fingerprint(samples) : 0};
  const RankSlice slice(std::ssize(samples), rank.value_or(Rank{}));
  batch.starts_with_previous = batch.mix != 1 && slice.count > 0 && slice.count < std::ssize(samples);
  Samples previous;
  if (batch.starts_with_previous) previous.push_back(samples[(slice.first + samples.size() - 1) % samples.size()]);
  keep_slice(slice, samples);
  samples.insert(samples.begin(), previous.begin(), previous.end());
  for (const Sample& sample : samples) std::ranges::copy(target_of(sample), std::back_inserter(batch.targets));
  batch.images = views_of(samples);
  return batch;
}

ValidationBatch BatchMaker::validation(Samples& samples, std::optional<Rank> rank) {
  std::erase_if(samples, [&](const Sample& sample) { return index_(sample, sample.record.label) < 0; });
  ValidationBatch batch{.fingerprint = rank ? fingerprint(samples) : 0};
  keep_slice({std::ssize(samples), rank.value_or(Rank{})}, samples);
  for (const Sample& sample : samples) {
    batch.labels.push_back(index_(sample, sample.record.label));
    batch.names.push_back(sample.name());
  }
  batch.images = views_of(samples);
  return batch;
}

}  // namespace swaflow
