#include <swaflow/datasets/labels/rows.hpp>

#include <algorithm>
#include <format>

#include <nlohmann/json.hpp>

#include <swaflow/datasets/storage/path_text.hpp>
#include <swaflow/datasets/storage/storage.hpp>
#include <swaflow/datasets/tables/csv.hpp>
#include <swaflow/datasets/video/frame_name.hpp>

namespace swaflow {
namespace {

std::string json_string(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::string embedding_cell(const std::vector<float>& embedding, bool json) {
  std::vector<std::string> numbers;
  numbers.reserve(embedding.size());
  for (const float value : embedding) numbers.push_back(std::format("{:.6g}", value));
  return json && !numbers.empty() ? "[" + join(numbers, ",") + "]" : join(numbers, " ");
}

/// Calls `cell(name, value)` for each column. A value is ready for the format, or empty if there is none.
void for_each_cell(const RowFormat& format, const LabelRow& row, const auto& cell) {
  const auto text = [&](const std::string& bytes) {
    if (bytes.empty()) return bytes;
    return format.json ? json_string(escape_path(bytes)) : csv_field(escape_path(bytes));
  };
  const Record& record = row.record;
  const bool labelled = !row.probabilities.empty();
  const auto probability = [&](std::size_t i) {
    return labelled ? std::format("{:.6f}", row.probabilities.at(i)) : "";
  };
  const auto of_face = [&](auto value) { return record.box.empty() ? "" : std::to_string(cvRound(value)); };

  const FrameName name = format.video ? split_frame(record.name) : FrameName{record.name};
  cell("path", text(std::string(name.file)));
  cell("face", of_face(record.face));
  cell("x", of_face(record.box.x));
  cell("y", of_face(record.box.y));
  cell("width", of_face(record.box.width));
  cell("height", of_face(record.box.height));
  cell("status", text(record.status));
  cell("label", labelled ? text(format.classes.at(row.label())) : "");
  cell("confidence", probability(row.label()));
  for (std::size_t i = 0; i < format.classes.size(); ++i) cell("p_" + format.classes[i], probability(i));
  cell("error", text(record.error));
  cell("score", record.score > 0 ? std::format("{:.6f}", record.score) : "");
  cell("rotation", of_face(record.rotation));
  if (format.crops) cell("crop", text(row.crop_file));
  if (format.embeddings) cell("embedding", embedding_cell(row.embedding, format.json));
  if (!format.video) return;
  cell("time", name.time ? seconds_text(*name.time) : "");
  cell("track", row.track ? std::to_string(*row.track) : "");
}

}  // namespace

std::size_t LabelRow::label() const { return std::ranges::max_element(probabilities) - probabilities.begin(); }

std::string RowFormat::header() const {
  if (json) return {};
  std::string text;
  for_each_cell(*this, {}, [&](const std::string& name, const std::string&) { text += csv_field(name) + ','; });
  text.back() = '\n';
  return text;
}

std::string RowFormat::line(const LabelRow& row) const {
  std::string text = json ? "{" : "";
  for_each_cell(*this, row, [&](const std::string& name, const std::string& value) {
    text += json ? json_string(name) + ':' + (value.empty() ? "null" : value) : value;
    text += ',';
  });
  text.pop_back();
  return text + (json ? "}\n" : "\n");
}

bool RowFormat::has_transient_failure(std::string_view lines, const std::string& status) const {
  // In a failed row, the label, the confidence and the probabilities between the status and the error are empty.
  const std::string before_error = json ? R"("error":)" : ',' + status + std::string(classes.size() + 3, ',');
  for (auto at = lines.find(before_error); at != std::string_view::npos; at = lines.find(before_error, at + 1)) {
    std::string_view error = lines.substr(at + before_error.size());
    if (error.starts_with('"')) error.remove_prefix(1);
    if (is_transient_failure(status, error)) return true;
  }
  return false;
}

bool is_failure(std::string_view status) {
  return status != "ok" && status != "no_face" && status != "too_small" && status != "filtered";
}

bool is_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](unsigned char byte) { return byte < 0x80; });
}

}  // namespace swaflow
