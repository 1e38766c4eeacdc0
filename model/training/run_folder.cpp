#include <swaflow/model/training/run_folder.hpp>

#include <algorithm>

#include <swaflow/core/outputs.hpp>
#include <swaflow/model/files/checkpoint.hpp>
#include <swaflow/model/files/model_file.hpp>

namespace swaflow {
namespace {

constexpr const char* settings_name = "settings.json";
constexpr const char* metrics_name = "metrics.jsonl";
constexpr const char* overwrite_advice = "\nChoose another --out, or add --overwrite.";

std::string settings_text(const Settings& settings) { return settings_to_json(settings) + "\n"; }

RunState read_state(const fs::path& checkpoint) try {
  return RunState::schema().parse(read_checkpoint_progress(checkpoint));
} catch (const UsageError&) {
  throw Error(checkpoint, ": the checkpoint is damaged. Start again with --overwrite.");
}

bool was_made_by(const RunState& run, const fs::path& model) try {
  const Settings training = read_model(model).info.training;
  const auto is_recorded = [&](const auto& entry) {
    return training.contains(entry.first) && training.at(entry.first) == entry.second;
  };
  return std::ranges::all_of(run.settings(), is_recorded);
} catch (const Error&) {
  return false;
}

/// Whether `text` is the settings.json of this run; or of any run, if it was killed before its first checkpoint.
bool is_settings_of(const std::optional<RunState>& run, const std::string& text) try {
  const Settings settings = run ? run->identity : settings_from_json(text, settings_name);
  return settings.contains("data_hash") && text == settings_text(settings);
} catch (const Error&) {
  return false;
}

}  // namespace

Schema<RunState> RunState::schema() {
  return Schema<RunState>("checkpoint", "")
      .param("state.epoch", &RunState::epoch, "", {.min = 0})
      .param("state.batches", &RunState::batches, "")
      .param("state.images", &RunState::images, "")
      .param("state.loss_sum", &RunState::loss_sum, "")
      .param("state.correct_sum", &RunState::correct_sum, "")
      .param("state.epoch_size", &RunState::epoch_size, "")
      .param("state.best_epoch", &RunState::best_epoch, "")
      .param("state.best_accuracy", &RunState::best_score, "")
      .param("state.keeps_start", &RunState::keeps_start, "")
      .param("state.history", &RunState::history, "")
      .other_keys(&RunState::identity, "");
}

void RunState::next_epoch() {
  ++epoch;
  epoch_size = std::exchange(images, 0);
  batches = 0;
  loss_sum = 0;
  correct_sum = 0;
}

Settings RunState::settings() const {
  Settings shown = identity;
  shown.erase(at_default_key);
  return shown;
}

RunFolder::RunFolder(const fs::path& folder, const Settings& identity, bool overwrite, RunOutputs outputs)
    : folder_(folder), lock_(lock_folder(folder)), outputs_(std::move(outputs)) {
  outputs_.insert({{metrics_name, R"({"epoch":)"}, {settings_name, "data_hash"}});
  std::optional<RunState> saved;
  try {
    if (fs::exists(checkpoint())) saved = read_state(checkpoint());
  } catch (const Error&) {
    if (!overwrite) throw;
    foreign_checkpoint_ = true;
  }
  foreign_model_ = fs::exists(model()) && !(saved && was_made_by(*saved, model()));
  adopt_unlisted_outputs(saved);
  holds_old_run_ = overwrite;
  if (overwrite) return;

  if (const auto changes = differences(saved ? saved->identity : identity, identity); !changes.empty()) {
    throw Error(folder, " holds another run: ", summary(changes), ".", overwrite_advice);
  }
  if (foreign_model_) throw Error(model(), " is not from a run that can be resumed.", overwrite_advice);
  if (saved) {
    if (!fs::exists(model()) || saved->history.empty()) saved->best_epoch.reset();
    resumed_ = std::move(saved);
    return;
  }
  for (const auto& [name, mark] : outputs_) {
    if (OutputFolder(folder).may_replace(folder / name)) continue;
    throw Error(folder / name, " exists, and is not as swaflow wrote it.", overwrite_advice);
  }
}

/// Version 0.1 kept no list of a folder's outputs. Its settings.json shows that the folder is a run's.
void RunFolder::adopt_unlisted_outputs(const std::optional<RunState>& saved) const {
  OutputFolder listed(folder_);
  const fs::path settings = folder_ / settings_name;
  if (!fs::is_regular_file(settings) || listed.may_replace(settings)) return;
  if (!is_settings_of(saved, read_file(settings))) return;
  for (const auto& [name, mark] : outputs_) {
    if (name == settings_name || !fs::is_regular_file(folder_ / name)) continue;
    const std::string content = read_file(folder_ / name);
    if (content.find(mark) != std::string::npos) listed.record(content);
  }
  // Last, so that a run that is killed here adopts the rest next time.
  listed.record(read_file(settings));
}

void RunFolder::replace_old_run(const Trainer& trainer, const RunState& state) {
  if (std::exchange(foreign_checkpoint_, false)) set_aside(checkpoint());
  trainer.save_checkpoint(checkpoint(), RunState::schema().print(state));
  holds_old_run_ = false;
  remove_old_run();
}

void RunFolder::remove_old_run() const {
  if (foreign_model_) set_aside(model());
  fs::remove(model());
  OutputFolder listed(folder_);
  for (const auto& [name, mark] : outputs_) {
    if (!listed.may_replace(folder_ / name)) set_aside(folder_ / name);
    fs::remove(folder_ / name);
  }
}

void RunFolder::write_history(const RunState& state) const {
  write_output(folder_ / settings_name, settings_text(state.settings()));
  write_output(folder_ / metrics_name, join(state.history, "\n") + (state.history.empty() ? "" : "\n"));
}

}  // namespace swaflow
