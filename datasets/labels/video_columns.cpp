#include <swaflow/datasets/labels/video_columns.hpp>

#include <swaflow/datasets/labels/record.hpp>

namespace swaflow {

std::string with_video_cells(std::string_view rows, bool json) {
  std::string text;
  bool is_quoted = false;
  for (const char letter : rows) {
    if (letter == '"' && !json) is_quoted = !is_quoted;
    if (letter == '\n' && !is_quoted)
      text.insert(text.size() - (json ? 1 : 0), json ? R"(,"time":null,"track":null)" : ",,");
    text += letter;
  }
  return text;
}

std::string with_video_names(std::string header) {
  if (!header.empty()) header.insert(header.size() - 1, ",time,track");
  return header;
}

void add_video_columns(LabelFile& file, bool json) {
  file.commit();
  LabelDraft draft(file.path());
  const bool is_intact = file.replay([&](const LabelReader& reader) {
    Json entry = reader.entry();
    if (!entry.contains("origin")) return draft.add(std::move(entry), with_video_cells(reader.piece(), json));
    entry["format"] = video_format_version;
    draft.add(std::move(entry), with_video_names(reader.piece()));
  });
  if (!is_intact) throw Error(file.path(), " was edited during the run. ", overwrite_advice, " and keep it.");
  file.replace(draft);
  file.replay();
}

}  // namespace swaflow
