#include <swaflow/model/training/session.hpp>

#include <format>

#include <swaflow/model/files/model_file.hpp>

namespace swaflow {
namespace {

constexpr std::chrono::minutes checkpoint_interval{5};
/// Reading the loss makes the host wait for a GPU, so it is not done at every step.
constexpr int steps_between_readings = 20;
/// With fewer images than this on a rank, BatchNorm's statistics are mostly noise.
constexpr int min_batch_norm_images = 4;
/// The recipes' batch size, which is for one GPU. A smaller slice leaves more of a GPU idle, and adds the all-reduce.
constexpr int min_gpu_images = 64;
/// The latest place in an epoch that still has that epoch's learning rate.
constexpr double end_of_epoch = 0.9999;
/// Chosen on validation data: less forgets more of the classes that the data lacks, and more gains little.
constexpr double logit_matching_weight = 1;
constexpr std::string_view memory_advice = "Lower --batch-size or input.size, or use more ranks.";

void require_input_outside(const fs::path& input, const fs::path& out) {
  for (const char* name : {RunFolder::model_name, RunFolder::checkpoint_name}) {
    std::error_code missing;
    if (!fs::equivalent(input, out / name, missing)) continue;
    throw Error("the run starts from ", input, ", and would replace that file. Choose another --out.");
  }
}

/// Higher is better.
double score_by(const std::string& metric, const Metrics& scores) {
  if (metric == "loss") return -scores.loss();
  return metric == "mean_recall" ? scores.mean_recall() : scores.accuracy.fraction();
}

bool shares_a_class(const ModelInfo& a, const ModelInfo& b) {
  return std::ranges::find_first_of(a.classes, b.classes) != a.classes.end();
}

}  // namespace

TrainingSession::TrainingSession(SessionOptions options, ProcessGroup& group, SessionListener& listener)
    : options_(std::move(options)), group_(group), listener_(listener) {
  group_.run_then_barrier([&] {
    if (group_.rank() > 0) return;
    const fs::path& model = options_.trainer.model;
    require_input_outside(model.empty() ? fs::path(options_.trainer.backbone) : model, options_.out);
    folder_.emplace(options_.out, options_.identity, options_.overwrite, options_.other_outputs);
    state_ = folder_->resumed_state().value_or(RunState{.keeps_start = !model.empty(), .identity = options_.identity});
  });
  const Settings shared = broadcast(group_, RunState::schema().print(state_));
  if (!folder_) state_ = RunState::schema().parse(shared);
  scoring_start_ = scores_start() && state_.history.empty();
  validating_ = scoring_start_;
}

void TrainingSession::start(const ModelInfo& info, const DeviceConfig& device) {
  info_ = info;
  device_ = device;
  const bool resumes = folder_ && folder_->resumed_state();
  group_.run_then_barrier([&] { within_memory(device_, memory_advice, [&] { load(resumes); }); });
  trainer_->join(group_);
  if (group_.all_gather<int>(resumes).front() != 0) saved_steps_ = trainer_->steps();
  on_rank0([&] {
    const bool is_pretrained = options_.trainer.backbone != "none" && trainer_->has_pretrained_backbone();
    std::string source = is_pretrained ? options_.trainer.backbone : "random weights";
    if (!options_.trainer.model.empty()) source = options_.trainer.model;
    if (resumes) source = cat("its checkpoint at step ", trainer_->steps());
    listener_.note(cat("Model: ", info_.architecture, ", ", trainer_->parameter_count(), " parameters, ",
                       info_.input.size, " pixels, from ", source, "."));
    if (!folder_->holds_old_run()) write_history();
  });
  check_if_done();
  saved_at_ = Clock::now();
  epoch_began_ = saved_at_;
}

void TrainingSession::load(bool resumes) {
  TrainerOptions& chosen = options_.trainer;
  if (state_.keeps_start && options_.distill > 0 && shares_a_class(info_, read_model_info(chosen.model))) {
    teacher_.emplace(chosen.model, info_, device_, options_.distill);
    // Statistics of a few images, or of a few classes, would shift the features of all the others.
    chosen.freeze_batch_norm = true;
    chosen.head_is_last_layer = true;
    chosen.logit_matching = logit_matching_weight;
  }
  TrainerOptions own = chosen;
  own.download = {.stop = options_.stop, .on_note = [this](const std::string& line) { listener_.note(line); }};
  // The weights then come from the checkpoint or from rank 0.
  if (resumes || !folder_) {
    own.backbone = "none";
    own.model.clear();
  }
  trainer_.emplace(info_, own, device_);
  if (resumes) trainer_->load_checkpoint(folder_->checkpoint());
}

void TrainingSession::train(TrainingBatch batch) {
  if (done_) return;
  if (options_.max_steps && trainer_->steps() >= *options_.max_steps) {
    at_max_steps_ = true;
    done_ = true;
    return;
  }
  const std::int64_t step = trainer_->steps() + 1;
  const auto every = options_.checkpoint_every;
  const bool is_due = every ? step % *every == 0 : Clock::now() - saved_at_ > checkpoint_interval;
  const auto all = sync({batch.fingerprint, std::ssize(batch.images) - (batch.starts_with_previous ? 1 : 0), is_due});
  if (!all) return;
  ++state_.batches;
  if (all->images == 0) return;
  if (folder_ && !has_stepped_ && group_.size() > 1) warn_of_small_slices(all->images / group_.size());
  has_stepped_ = true;

  const double middle = epoch_size() > 0 ? (state_.images + all->images / 2.0) / epoch_size() : 0.5;
  const double rate = options_.schedule.rate_at(state_.epoch + std::min(middle, end_of_epoch));
  within_memory(device_, memory_advice, [&] { update(batch, all->images, rate); });
  state_.images += all->images;
  if (step % steps_between_readings == 0) read_loss();
  if (!all->wants_checkpoint) return;
  on_rank0([&] { finish_writing(); });
  save_checkpoint();
}

void TrainingSession::warn_of_small_slices(std::int64_t images) {
  if (images < min_batch_norm_images && !options_.trainer.freeze_batch_norm) {
    listener_.warn(cat("BatchNorm has only ", images, " of a step's images on some ranks. Raise --batch-size."));
  } else if (device_.gpu && images < min_gpu_images) {
    listener_.warn(cat("Each GPU has only ", images, " of a step's images, so ", group_.size(),
                       " may be no faster than one. --batch-size counts all ranks: try ",
                       min_gpu_images * group_.size(), "."));
  }
}

void TrainingSession::update(TrainingBatch& batch, std::int64_t global_size, double rate) {
  if (teacher_) teacher_->distill(batch.images, batch.targets);
  const std::size_t first = batch.starts_with_previous ? 1 : 0;
  const std::size_t classes = info_.classes.size();
  const std::vector<float>& own = batch.targets;
  std::vector<float> mixed;
  for (std::size_t i = first * classes; i < own.size(); ++i) {
    mixed.push_back(std::lerp(own[(i + own.size() - classes) % own.size()], own[i], batch.mix));
  }
  GlobalBatch global{global_size};
  if (batch.starts_with_previous) global.previous = batch.images.front();
  trainer_->step(std::span(batch.images).subspan(first), mixed, batch.mix, rate, global);
}

void TrainingSession::read_loss() {
  Totals totals;
  // The barrier's heartbeats end the wait for a GPU that is in an all-reduce with a stalled rank.
  group_.run_then_barrier([&] { totals = trainer_->take_totals(); });
  if (totals.count == 0) return;
  if (!std::isfinite(totals.loss) || !totals.weights_finite) {
    throw Error("the loss is NaN or infinite by step ", trainer_->steps(), ", so the run has stopped",
                saved_steps_ ? cat("; its checkpoint from step ", *saved_steps_, " stays") : "",
                ".\nStart a new run with a lower learning rate (--set rate=...).");
  }
  state_.loss_sum += totals.loss * totals.count;
  state_.correct_sum += totals.accuracy * totals.count;
  recent_loss_ = totals.loss;
}

void TrainingSession::validate(const ValidationBatch& batch) {
  if (done_ || !sync({batch.fingerprint}) || batch.images.empty()) return;
  Scores scores;
  within_memory(device_, memory_advice, [&] { scores = trainer_->score(batch.images); });
  for (std::size_t i = 0; i < batch.images.size(); ++i) {
    validation_.add(batch.names.at(i), batch.images[i], batch.labels.at(i), std::move(scores.logits[i]));
  }
}

void TrainingSession::end_pass() {
  if (done_ || !sync({key_of("end of pass")})) return;
  validating_ = !validating_ && options_.validates;
  if (!validating_) end_epoch();
}

void TrainingSession::end_epoch() {
  read_loss();
  if (!scoring_start_ && state_.images == 0)
    throw Error("epoch ", state_.epoch + 1, " had no labelled image to train on.");
  Validation results = std::exchange(validation_, {});
  results.gather(group_);
  // Different processors may round an update differently, so the ranks take rank 0's weights before they drift apart.
  trainer_->join(group_);
  std::string line;
  on_rank0([&] {
    finish_writing();
    line = record_epoch(results);
  });
  if (!std::exchange(scoring_start_, false)) state_.next_epoch();
  save_checkpoint();
  on_rank0([&] {
    write_history();
    listener_.note(line + ".");
  });
  check_if_done();
  epoch_began_ = Clock::now();
}

/// Adds the epoch to the history, and saves its model if it is the best. Returns a line that describes it.
std::string TrainingSession::record_epoch(const Validation& results) {
  EpochResult result{scoring_start_ ? 0 : state_.epoch + 1, trainer_->steps()};
  result.optimistic = options_.validates && options_.select == "test";
  const auto fitted = options_.calibrate && !result.optimistic ? results.fit_temperature() : std::nullopt;
  const double temperature = fitted.value_or(info_.temperature);
  Evaluation evaluation = results.evaluate(info_.classes, temperature);
  evaluation.optimistic = result.optimistic;
  const Metrics& scores = evaluation.metrics;

  std::string line = "Epoch 0, the starting model";
  if (!scoring_start_) {
    result.metrics = {{"rate", options_.schedule.rate_at(state_.epoch + end_of_epoch)},
                      {"train_loss", state_.loss_sum / state_.images},
                      {"train_accuracy", state_.correct_sum / state_.images}};
    line =
        std::format("Epoch {}/{} in {:.0f} s: loss {:.3f}", result.epoch, options_.schedule.epochs,
                    std::chrono::duration<double>(Clock::now() - epoch_began_).count(), result.metrics["train_loss"]);
  }
  if (options_.validates) {
    if (scores.accuracy.count == 0) throw Error("no validation image has a label that the model knows.");
    if (!std::isfinite(scores.loss()))
      throw Error("the model gives NaN on the validation data in epoch ", result.epoch, ".");
    const std::string split = result.optimistic ? "test" : "valid";
    result.metrics.insert({{split + "_loss", scores.loss()},
                           {split + "_accuracy", scores.accuracy.fraction()},
                           {split + "_mean_recall", scores.mean_recall()}});
    line += cat(", ", split, " accuracy ", describe(scores.accuracy), result.optimistic ? " (optimistic)" : "");
    if (scores.accuracy.has_few_images() && result.epoch == 1) {
      listener_.warn(cat("Too few validation images to rely on (", scores.accuracy.count, "): the accuracy",
                         selects_best() ? " and the choice of the epoch are" : " is", " uncertain",
                         options_.calibrate ? ", and the temperature is not fitted." : "."));
    }
  }
  const double score = options_.validates ? score_by(options_.select_by, scores) : 0;
  result.selected = !selects_best() || !state_.best_epoch || score >= state_.best_score;
  if (result.selected) {
    save_model(temperature);
    state_.best_epoch = result.epoch;
    state_.best_score = score;
  }
  listener_.on_epoch(result, options_.validates ? &evaluation : nullptr);
  state_.history.push_back(result.json());
  return line;
}

void TrainingSession::write_history() {
  write_in_turn([this, state = state_] {
    folder_->write_history(state);
    listener_.on_history(state);
  });
}

void TrainingSession::check_if_done() {
  std::vector<EpochResult> history(state_.history.size());
  std::ranges::transform(state_.history, history.begin(), EpochResult::from_json);
  bool is_done = state_.epoch >= options_.schedule.epochs;
  on_rank0([&] { is_done = is_done || listener_.should_stop(history); });
  done_ = group_.all_gather<int>(is_done).front() != 0;
}

void TrainingSession::finish() {
  if (!ended_) sync({.finished = true});
}

void TrainingSession::interrupt() {
  if (trainer_ && !ended_) sync({.interrupted = !done_, .finished = done_});
}

std::optional<GroupStatus> TrainingSession::sync(const RankStatus& own) {
  const GroupStatus all = sync_step(group_, own);
  if (!all.interrupted_rank && !all.finished) return all;
  const bool has_more_to_do = state_.epoch < options_.schedule.epochs && (!done_ || at_max_steps_);
  done_ = true;
  ended_ = true;
  if (saved_steps_ != trainer_->steps()) save_checkpoint();
  on_rank0([&] { finish_writing(); });
  if (folder_ && has_more_to_do)
    listener_.note(cat("Saved at step ", trainer_->steps(), ". The same command resumes."));
  if (all.finished) {
    on_rank0([&] {
      if (!state_.best_epoch || (at_max_steps_ && !selects_best())) save_model(info_.temperature);
      finish_writing();
      describe_result();
    });
  } else if (!own.interrupted && !options_.stop.stop_requested()) {
    throw Error("rank ", *all.interrupted_rank, " was stopped or has failed, so all ranks have stopped at step ",
                trainer_->steps(), ". The same command resumes.");
  }
  return std::nullopt;
}

void TrainingSession::describe_result() {
  const bool is_selected = selects_best() && state_.best_epoch;
  if (is_selected && state_.best_epoch == 0 && state_.epoch > 0) {
    listener_.warn(
        "No epoch validated as well as the starting model, so that is the one kept. "
        "To keep the last epoch regardless, start a run with --select last.");
  }
  listener_.note(
      cat("The model is ", folder_->model(), is_selected ? cat(", from epoch ", *state_.best_epoch) : "", "."));
}

void TrainingSession::save_model(double temperature) {
  // A model with no checkpoint beside it would be taken for someone else's.
  if (!saved_steps_) write_checkpoint();
  ModelInfo info = info_;
  info.temperature = temperature;
  info.training = state_.settings();
  info.training["data"] = to_setting(options_.data_name);
  info.training["steps"] = to_setting(trainer_->steps());
  info.training["selected_on"] = to_setting(selects_best() ? options_.select : "last");
  write_in_turn(trainer_->model_writer(folder_->model(), info, options_.half));
}

void TrainingSession::write_checkpoint() {
  if (folder_->holds_old_run()) {
    folder_->replace_old_run(*trainer_, state_);
    write_history();
    // That removes the old run's events, which must happen before the listener writes new ones.
    finish_writing();
  } else {
    write_in_turn(trainer_->checkpoint_writer(folder_->checkpoint(), RunState::schema().print(state_)));
  }
}

void TrainingSession::write_in_turn(std::function<void()> write) {
  // On the CPU, another thread would need a copy of the weights, and would take its time from the steps.
  if (!device_.gpu) return write();
  writing_ = std::async(std::launch::async, [earlier = std::move(writing_), write = std::move(write)]() mutable {
    if (earlier.valid()) earlier.get();
    // Its copy of the tensors is freed here, and not when the device's thread next waits for it.
    std::exchange(write, {})();
  });
}

void TrainingSession::finish_writing() {
  if (writing_.valid()) writing_.get();
}

void TrainingSession::save_checkpoint() {
  read_loss();
  on_rank0([&] { write_checkpoint(); });
  saved_steps_ = trainer_->steps();
  saved_at_ = Clock::now();
}

void TrainingSession::on_rank0(const std::function<void()>& work) {
  group_.run_then_barrier([&] {
    if (folder_) work();
  });
}

}  // namespace swaflow
