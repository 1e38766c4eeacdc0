#include <swaflow/review/label_run.hpp>

#include <algorithm>

#include <boost/json/parse.hpp>

#include <swaflow/core/text.hpp>
#include <swaflow/datasets/labels/parquet_labels.hpp>
#include <swaflow/datasets/storage/path_text.hpp>

namespace swaflow::review {

LabelRun read_label_run(const fs::path& label_file) try {
  const fs::path path = cat(rows_file(label_file), ".json");
  if (!fs::is_regular_file(path)) return {};
  const boost::json::value record = boost::json::parse(read_file(path));
  const auto text = [](const boost::json::value& value) { return unescape_path(value.as_string()); };
  LabelRun run{.model = text(record.at("model").at("path")), .finished = record.at("finished").as_bool()};
  std::ranges::transform(record.at("inputs").as_array(), std::back_inserter(run.inputs), text);

  const std::string detector = text(record.at("detector"));
  if (detector == "none") run.options = {"--detector", "none"};
  if (detector.find("cascade") != std::string::npos) run.options = {"--detector", "cascade"};
  const auto* defaults = record.as_object().if_contains("at_default");
  for (const auto& [key, value] : record.at("settings").as_object()) {
    const bool is_default = !defaults || std::ranges::count(defaults->as_array(), boost::json::value(key)) > 0;
    if (is_default || key.ends_with(".from") || !(key.starts_with("find_faces.") || key == "walk.fps")) continue;
    run.options.insert(run.options.end(), {"--set", cat(key, "=", text(value))});
  }
  return run;
} catch (const boost::system::system_error&) {
  // It is someone else's file, and the rows can be reviewed without it.
  return {};
}

}  // namespace swaflow::review
