#pragma once

#include <swaflow/datasets/labels/journal.hpp>

// A label file's NAME.json says what made it. Its "settings", "at_default" and "inputs" are the journal's origin.
namespace swaflow {

inline constexpr int label_format_version = 1;
/// That of a file with rows of a video. It has the columns time and track, and its journal has an entry for each clip.
inline constexpr int video_format_version = 2;
inline constexpr const char* overwrite_advice = "Choose another --out, or add --overwrite to start again";

/// These take a record, or a journal's first entry.
inline bool has_video_columns(const Json& entry) { return entry.value("format", 0) == video_format_version; }
inline bool is_known_format(const Json& entry) {
  return entry.value("format", 0) == label_format_version || has_video_columns(entry);
}

/// Where the settings of two records, or of two journals' origins, differ.
std::vector<std::string> changed_settings(const Json& before, const Json& now);

/// Adds the keys by which a record is known as swaflow's.
Json marked_record(Json record);
void write_record(const fs::path& out, const Json& record);

/// An Error if NAME.json or NAME.journal is someone else's file. With `overwrite`, it is renamed, and a warning says
/// so.
void claim_side_files(const fs::path& out, bool overwrite, std::vector<std::string>& warnings);

/// Renames a file that holds someone's own work, and returns the warning.
std::string keep_edited(const fs::path& path);

}  // namespace swaflow
