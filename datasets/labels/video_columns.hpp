#pragma once

#include <swaflow/datasets/labels/journal.hpp>

// A label file gains the columns time and track with its first row of a video, so a file of photos never has them.
namespace swaflow {

/// CSV or JSON lines, with the two cells added and empty.
std::string with_video_cells(std::string_view rows, bool json);
/// A CSV header, with the two names added. JSON's is empty and stays so.
std::string with_video_names(std::string header);

/// Rewrites a file that lacks them, and leaves it ready for appending.
void add_video_columns(LabelFile& file, bool json);

}  // namespace swaflow
