#include <swaflow/review/next_steps.hpp>

#include <algorithm>
#include <cctype>

#include <swaflow/core/install.hpp>
#include <swaflow/core/text.hpp>
#include <swaflow/core/url.hpp>
#include <swaflow/datasets/storage/path_text.hpp>
#include <swaflow/review/label_run.hpp>

namespace swaflow::review {
namespace {

constexpr const char* fine_tuning_epochs = "5";

/// As one word of a shell command, in valid UTF-8.
std::string shell_word(const std::string& word) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || std::string_view("/._-=:,+").find(char(letter)) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return word;
  // Inside $'...', a shell undoes the same escapes.
  const std::string escaped = escape_bytes(word);
  const bool has_escapes = escaped != word;
  std::string text = has_escapes ? "$'" : "'";
  for (const char letter : escaped) {
    if (letter == '\'') {
      text += has_escapes ? R"(\')" : R"('\'')";
    } else {
      text += letter;
    }
  }
  return text + "'";
}

std::string command(std::vector<std::string> words) {
  std::ranges::transform(words, words.begin(), shell_word);
  return join(words, " ");
}

std::string not_an_option(const std::string& path) { return path.starts_with('-') ? "./" + path : path; }

/// Relative if it lies in `folder`.
std::string from(const fs::path& folder, const fs::path& path) {
  const std::string relative = path.lexically_relative(folder);
  return relative.empty() || relative.starts_with("..") ? path.native() : not_an_option(relative);
}

std::string numbered(const std::string& name, int round) { return round == 1 ? name : cat(name, "-", round); }

/// A model that comes with swaflow goes by its short name.
std::string model_name(const fs::path& folder, const fs::path& model) {
  if (model.empty()) return "bundled";
  if (is_url(model.native())) return model;
  if (resolved(model.parent_path()) != resolved(share_folder() / "models")) return from(folder, folder / model);
  return model.stem() == "fast" ? "fast" : "bundled";
}

NextSteps after_audit(const Review& review) {
  const fs::path folder = resolved(".");
  const fs::path data = resolved(review.table().source);
  int round = 1;
  while (fs::exists(folder / numbered("cleaned", round))) ++round;
  return {{command({"cd", folder}),
           command({"swaflow", "review", from(folder, data), "--out", from(folder, review.corrections_path()),
                    "--apply", numbered("cleaned", round)})}};
}

}  // namespace

NextSteps next_steps(const Review& review) {
  const FaceTable& table = review.table();
  if (table.is_data_set) return after_audit(review);
  const LabelRun run = read_label_run(table.source);
  const bool is_remote = is_url(table.paths.base.native());
  const fs::path folder = is_remote ? resolved(".") : table.paths.base;
  NextSteps steps;
  int round = 1;
  const auto labels = [&] { return numbered("tuned", round) + ".csv"; };
  for (; fs::exists(folder / numbered("mine", round)) || fs::exists(folder / numbered("tuned", round)) ||
         fs::exists(folder / labels());
       ++round) {
    if (read_label_run(folder / labels()).finished) steps.newest_labels = folder / labels();
  }
  if (!steps.newest_labels.empty() && resolved(steps.newest_labels) == resolved(table.source))
    steps.newest_labels.clear();

  const std::string data = numbered("mine", round);
  const std::string model = numbered("tuned", round);
  std::vector<std::string> label{"swaflow", "label"};
  for (const std::string& input : run.inputs) {
    const fs::path found = path_in_cell(escape_path(input), {folder, resolved(".")});
    label.push_back(found == folder / input ? not_an_option(input) : found.native());
  }
  if (run.inputs.empty()) label.emplace_back("YOUR_PHOTOS");
  label.insert(label.end(), run.options.begin(), run.options.end());
  label.insert(label.end(), {"--model", model, "--out", labels()});
  std::vector<std::string> pack{"swaflow", "pack", from(folder, review.corrections_path()), "--out", data};
  if (is_remote) pack.insert(pack.end(), {"--root", table.paths.base});
  steps.commands = {command({"cd", folder}), command(pack),
                    command({"swaflow", "train", data, "--model", model_name(folder, run.model), "--out", model,
                             "--epochs", fine_tuning_epochs}),
                    command(label)};
  return steps;
}

}  // namespace swaflow::review
