#pragma once

#include <swaflow/model/faces/search.hpp>

namespace swaflow::faces {

/// Finds the faces in a video's frames, one frame after another. It looks for the last frame's faces in close-ups, and
/// searches the whole frame only if one is lost, if the picture has changed elsewhere, or after a while.
class Follower {
 public:
  /// As `search`. The times are in milliseconds, and rise.
  Found find(Detector& detector, Photo& frame, std::int64_t time, const SearchOptions& options);

 private:
  [[nodiscard]] bool is_search_due(const cv::Mat& thumbnail, cv::Size frame, std::int64_t time) const;
  /// False if a face is lost.
  bool follow(Detector& detector, const Photo& frame, float min_score);

  Found found_;
  /// At the last search: its time, and the frame in small.
  std::int64_t searched_at_ = 0;
  cv::Mat searched_;
};

}  // namespace swaflow::faces
