#include <swaflow/nodes/network/train.hpp>

#include <chrono>
#include <format>
#include <numeric>

#include <swaflow/datasets/classes.hpp>
#include <swaflow/model/model_file.hpp>
#include <swaflow/model/swanet/architectures.hpp>
#include <swaflow/nodes/metrics.hpp>
#include <swaflow/nodes/model_input.hpp>
#include <swaflow/nodes/network/run_folder.hpp>
#include <swaflow/nodes/report/model_pages.hpp>
#include <swaflow/nodes/roles.hpp>

namespace swaflow {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::minutes checkpoint_interval{5};
/// Reading the loss makes the host wait for a GPU, so it is not done at every step.
constexpr int steps_between_readings = 20;

ModelInfo describe_model(const Train& options, const DataInfo& data) {
  ModelInfo info{.architecture = options.architecture};
  if (!options.model.empty()) info = read_model_info(find_model(options.model));
  for (const auto& [key, setting] : options.settings) info.settings[key] = setting;
  info.input.size = options.input_size.value_or(info.input.size);
  if (!options.keeps_model_input()) {
    info.input.gray = options.color == "auto" ? data.all_gray : options.color == "gray";
    info.input.source_size = data.largest_side < info.input.size ? std::optional(data.largest_side) : std::nullopt;
  }
  info.settings = complete_network_settings(info);
  info.classes = options.classes.empty() ? *data.classes : options.classes;
  if (info.classes.size() < 2)
    throw Error("training needs two classes or more, and the data names ", info.classes.size(), ".");
  info.framing = data.framing;
  info.temperature = 1;
  info.mirror = options.mirror;
  return info;
}

/// A row of class shares for each sample, mixed as the images will be. Samples with no known class are taken out.
std::vector<float> take_targets(Samples& batch, ClassIndex& index, bool use_votes) {
  const std::size_t classes = index.classes().size();
  std::vector<float> targets;
  std::erase_if(batch, [&](const Sample& sample) {
    std::vector<float> row(classes);
    const auto add = [&](int label, float weight) {
      if (const int place = index(sample, label); place >= 0) row[place] += weight;
    };
    const bool by_votes = use_votes && std::ranges::any_of(sample.record.votes, [](float votes) { return votes > 0; });
    for (int i = 0; by_votes && i < std::ssize(sample.record.votes); ++i) add(i, sample.record.votes[i]);
    if (!by_votes) add(sample.record.label, 1);
    const float total = std::accumulate(row.begin(), row.end(), 0.0F);
    for (std::size_t i = 0; total > 0 && i < classes; ++i) targets.push_back(row[i] / total);
    return total == 0;
  });
  const std::vector<float> own = targets;
  for (std::size_t i = 0; i < targets.size(); ++i) {
    targets[i] = std::lerp(own[(i + own.size() - classes) % own.size()], own[i], batch.front().mix);
  }
  return targets;
}

/// What one pass over the validation data gave.
struct Validation {
  std::vector<std::vector<float>> logits;
  std::vector<int> labels;
  Mistakes mistakes;

  [[nodiscard]] std::vector<Outcome> outcomes(double temperature) const {
    std::vector<Outcome> all;
    all.reserve(labels.size());
    for (std::size_t i = 0; i < labels.size(); ++i) all.push_back({labels[i], softmax(logits[i], temperature)});
    return all;
  }
};

class TrainNode : public Node {
 public:
  explicit TrainNode(Train options) : options_(std::move(options)) {}

  [[nodiscard]] Execution execution() const override { return {.own_threads = 1}; }
  [[nodiscard]] int wanted_input() const override { return validating_ ? 1 : 0; }

  void open() override {
    compute_ = choose_compute(options_.device, options_.precision, context().threads());
    data_ = upstream_data(context());
    info_ = describe_model(options_, data_);
    index_.emplace(info_.classes);
    folder_.emplace(options_.out, identity(), options_.overwrite);
    state_ = folder_->initial_state();
    replaying_ = state_.batches;
    for (int input = 0; input < context().inputs(); ++input) {
      for (Repeatable* source : context().upstream<Repeatable>(input)) {
        source->repeat(context().is_sole_reader(input) ? state_.epoch : 0, options_.epochs);
      }
    }
    context().note(cat("Device: ", compute_.description, "."));
    if (validates()) note_difference(*upstream_data(context(), 1).classes, "the validation data");
    if (!options_.model.empty())
      note_difference(read_model_info(find_model(options_.model)).classes, "the starting model");
  }

  void start() override {
    const bool continuing = fs::exists(folder_->checkpoint());
    const fs::path model = continuing || options_.model.empty() ? "" : find_model(options_.model);
    trainer_.emplace(info_,
                     TrainerOptions{.seed = context().seed(),
                                    .backbone = continuing ? "none" : options_.backbone,
                                    .model = model,
                                    .freeze_backbone = options_.freeze_backbone,
                                    .optimizer = options_.optimizer,
                                    .weight_decay = options_.weight_decay,
                                    .head_rate = options_.head_rate,
                                    .average = options_.average,
                                    .clip = options_.clip},
                     compute_);
    if (continuing) trainer_->load_checkpoint(folder_->checkpoint());
    saved_steps_ = continuing ? trainer_->steps() : -1;
    const std::string start = !model.empty()                ? model.string()
                              : options_.backbone == "none" ? "random weights"
                                                            : options_.backbone;
    context().note(std::format("Model: {}, {} parameters, {} pixels, from {}; training on {} images of {}.",
                               info_.architecture, trainer_->parameter_count(), info_.input.size,
                               continuing ? cat("its checkpoint at step ", trainer_->steps()) : start, data_.count,
                               data_.name));
    folder_->write_metrics(state_);
    saved_at_ = epoch_began_ = Clock::now();
  }

  void accept(Item& item, Output& out) override {
    if (state_.epoch == options_.epochs) return out.finish();
    if (item.origin.epoch < state_.epoch) return out.drop();
    auto& batch = item.value.as<Samples>();
    if (validating_) return validate(batch);
    // What comes before the position is made again and passed over, which is right for any graph.
    if (replaying_ > 0) return --replaying_, out.drop();
    if (options_.max_steps && trainer_->steps() >= *options_.max_steps)
      return stopped_early_ = true, out.drop(), out.finish();
    step(batch);
  }

  void accept_marker(Item& item, Output& out) override {
    const bool ended = item.marker == Marker::end;
    if (item.marker == Marker::flush || (!ended && item.origin.epoch < state_.epoch)) return;
    if (state_.epoch == options_.epochs) return out.finish();
    if (ended && state_.epoch + 1 < options_.epochs) {
      throw Error("the ", validating_ ? "validation" : "training", " input ends before the last epoch. ",
                  "After a source that cannot repeat, or after take, put a cache.");
    }
    validating_ = !validating_ && validates();
    if (!validating_) end_epoch();
    if (state_.epoch == options_.epochs) out.finish();
  }

  bool produce(Output& /*out*/) override {
    interrupt();
    if (state_.best_epoch == 0 || (stopped_early_ && !selects_best())) save_model(1);
    context().note(cat("The model is ", folder_->model(),
                       selects_best() && state_.best_epoch > 0 ? cat(", from epoch ", state_.best_epoch) : "",
                       ". The report is ", folder_->report(), "."));
    return false;
  }

  void interrupt() override {
    if (!trainer_) return;
    if (trainer_->steps() != saved_steps_) save_checkpoint();
    if (state_.epoch < options_.epochs)
      context().note(cat("Saved at step ", trainer_->steps(), ". The same command continues."));
  }

 private:
  [[nodiscard]] bool validates() const { return context().inputs() == 2; }
  [[nodiscard]] bool selects_best() const { return validates() && options_.select != "last"; }

  [[nodiscard]] Settings identity() const {
    Settings all = context().lineage();
    for (const auto& [key, setting] : info_.settings) all[cat(context().name(), ".", key)] = setting;
    all["data_hash"] = to_setting(data_.hash);
    if (validates()) all["validation_hash"] = to_setting(upstream_data(context(), 1).hash);
    if (!options_.model.empty()) all["starting_model_hash"] = to_setting(model_hash(find_model(options_.model)));
    return all;
  }

  void note_difference(const std::vector<std::string>& classes, std::string_view owner) const {
    const std::string difference = match_classes(classes, owner, info_.classes, "the model").difference;
    if (!classes.empty() && !difference.empty()) context().note(difference);
  }

  std::vector<Picture> pictures(Samples& batch) const {
    if (options_.keeps_model_input()) return pictures_for(batch, info_.input);
    // The data is what the model is learning to expect, so it is not reduced to a source size.
    if (options_.color == "gray" && !data_.all_gray) {
      for (Sample& sample : batch) {
        if (sample.picture().channels == 3) sample.make_gray();
      }
    }
    return pictures_for(batch, {.size = info_.input.size});
  }

  void step(Samples& batch) {
    ++state_.batches;
    const std::vector<float> targets = take_targets(batch, *index_, options_.targets == "votes");
    if (batch.empty()) return;
    const std::int64_t size = state_.epoch_size > 0 ? state_.epoch_size : static_cast<std::int64_t>(data_.count);
    const double middle = size > 0 ? (state_.images + batch.size() / 2.0) / size : 0.5;
    trainer_->step(pictures(batch), targets, batch.front().mix,
                   options_.rate_at(state_.epoch + std::min(middle, 0.9999)));
    state_.images += std::ssize(batch);

    const std::int64_t steps = trainer_->steps();
    if (steps % steps_between_readings == 0) read_loss();
    const auto every = options_.checkpoint_every;
    if (every ? steps % *every == 0 : Clock::now() - saved_at_ > checkpoint_interval) save_checkpoint();
    context().progress({"train", static_cast<std::uint64_t>(state_.epoch * size + state_.images),
                        size > 0 ? std::optional(options_.epochs * size) : std::nullopt,
                        std::format("epoch {}/{}{}", state_.epoch + 1, options_.epochs, recent_loss_)});
  }

  void read_loss() {
    const Totals totals = trainer_->take_totals();
    if (totals.count == 0) return;
    if (!std::isfinite(totals.loss) || !totals.weights_finite) {
      throw Error("the loss is NaN or infinite by step ", trainer_->steps(), ", so the run has stopped",
                  saved_steps_ < 0 ? "" : cat("; its checkpoint from step ", saved_steps_, " stays"),
                  ".\nStart a new run with a lower rate (--set rate=...).");
    }
    state_.loss_sum += totals.loss * totals.count;
    state_.correct_sum += totals.accuracy * totals.count;
    recent_loss_ = std::format(", loss {:.3f}", totals.loss);
  }

  void validate(Samples& batch) {
    std::erase_if(batch, [&](const Sample& sample) { return (*index_)(sample, sample.record.label) < 0; });
    if (batch.empty()) return;
    Scores scores = trainer_->score(pictures(batch));
    for (std::size_t i = 0; i < batch.size(); ++i) {
      const int label = (*index_)(batch[i], batch[i].record.label);
      validation_.mistakes.offer(batch[i], {label, softmax(scores.logits[i])}, validation_.labels.size());
      validation_.labels.push_back(label);
      validation_.logits.push_back(std::move(scores.logits[i]));
    }
  }

  void end_epoch() {
    read_loss();
    if (state_.images == 0) throw Error("no labelled image reached the train node in epoch ", state_.epoch + 1, ".");
    const Validation seen = std::exchange(validation_, {});
    if (validates() && seen.labels.empty()) throw Error("no validation image has a label that the model knows.");
    const bool on_test = validates() && options_.select == "test";
    const double temperature =
        validates() && options_.calibrate && !on_test ? fit_temperature(seen.logits, seen.labels) : 1;
    const std::vector<Outcome> outcomes = seen.outcomes(temperature);
    const Evaluation evaluation{info_.classes, Metrics(outcomes, info_.classes.size()), {}, {}, on_test};
    const double accuracy = evaluation.metrics.accuracy.share();

    const bool selected = !selects_best() || state_.best_epoch == 0 || accuracy >= state_.best_accuracy;
    if (selected) {
      save_model(temperature);
      if (validates()) folder_->save_validation(evaluation_section(evaluation, outcomes, seen.mistakes));
      state_.best_epoch = state_.epoch + 1;
      state_.best_accuracy = accuracy;
    }
    std::map<std::string, double> figures{{"rate", options_.rate_at(state_.epoch + 0.9999)},
                                          {"train_loss", state_.loss_sum / state_.images},
                                          {"train_accuracy", state_.correct_sum / state_.images}};
    std::string note =
        std::format("Epoch {}/{} in {:.0f} s: loss {:.3f}", state_.epoch + 1, options_.epochs,
                    std::chrono::duration<double>(Clock::now() - epoch_began_).count(), figures["train_loss"]);
    if (validates()) {
      const std::string split = on_test ? "test" : "valid";
      figures.insert({{split + "_loss", evaluation.metrics.loss},
                      {split + "_accuracy", accuracy},
                      {split + "_mean_recall", evaluation.metrics.mean_recall}});
      note += cat(", ", split, " accuracy ", percent(accuracy), on_test ? " (optimistic)" : "");
    }
    folder_->record_epoch(state_, trainer_->steps(), figures, selected);
    state_.next_epoch();
    save_checkpoint();
    folder_->write_metrics(state_);
    context().note(note + ".");
    epoch_began_ = Clock::now();
  }

  void save_model(double temperature) {
    // A model with no checkpoint beside it would be taken for someone else's.
    if (saved_steps_ < 0) save_checkpoint();
    ModelInfo info = info_;
    info.temperature = temperature;
    info.training = state_.identity;
    info.training["data"] = to_setting(data_.name);
    info.training["steps"] = to_setting(trainer_->steps());
    info.training["selected_on"] = to_setting(selects_best() ? options_.select : "last");
    trainer_->save_model(folder_->model(), info, options_.half);
  }

  void save_checkpoint() {
    read_loss();
    folder_->save(*trainer_, state_);
    saved_steps_ = trainer_->steps();
    saved_at_ = Clock::now();
  }

  Train options_;
  Compute compute_;
  DataInfo data_;
  ModelInfo info_;
  std::optional<ClassIndex> index_;
  std::optional<RunFolder> folder_;
  std::optional<Trainer> trainer_;
  RunState state_;
  std::int64_t replaying_ = 0;
  bool validating_ = false, stopped_early_ = false;
  Validation validation_;
  std::int64_t saved_steps_ = -1;
  Clock::time_point saved_at_, epoch_began_;
  std::string recent_loss_;
};

}  // namespace

std::unique_ptr<Node> Train::make() const { return std::make_unique<TrainNode>(*this); }

}  // namespace swaflow
