#pragma once

#include <map>
#include <unordered_map>

#include <swaflow/datasets/labels/journal.hpp>
#include <swaflow/datasets/labels/rows.hpp>
#include <swaflow/datasets/video/frame_name.hpp>

namespace swaflow {

/// The part of LabelStats that is about videos: their counts, and the report's timeline for each track. Its memory does
/// not grow with their length.
class Timelines {
 public:
  /// What a frame's row adds to its summary. `path` is the video's, as the report shows it.
  [[nodiscard]] Json summarize(const LabelRow& row, const FrameName& frame, const std::string& path) const;
  /// `label` is -1 for a face without one, and for a frame without a face.
  void add_row(const Json& summary, int label);
  /// Takes a failure's row in place of `add_row`. True for its video's first.
  bool add_failure(const Json& summary);

  [[nodiscard]] std::uint64_t videos() const { return counts_.size(); }
  [[nodiscard]] std::uint64_t frames() const { return frames_; }
  [[nodiscard]] std::uint64_t tracks() const { return tracks_; }
  /// For report/pages/label.html.
  [[nodiscard]] Json page() const;

 private:
  struct Counts {
    int tracks = 0;
    Milliseconds last_frame = -1;
    bool has_failed = false;
  };
  struct Track {
    std::string image;
    Milliseconds first = 0, last = 0;
    std::uint64_t frames = 0;
    /// By bin and label.
    std::map<std::pair<std::int64_t, int>, std::uint32_t> counts;
  };
  struct Video {
    std::uint64_t key = 0;
    std::string path{};
    std::uint64_t frames = 0;
    /// It doubles as the video grows.
    Milliseconds bin_width = 1;
    std::map<int, Track> tracks{};

    void add(Milliseconds time, int number, bool is_new, int label);
    [[nodiscard]] Json bars(const Track& track, Milliseconds step, Milliseconds length) const;
  };

  std::unordered_map<std::uint64_t, Counts> counts_;
  std::vector<Video> shown_;
  std::uint64_t frames_ = 0, tracks_ = 0;
};

}  // namespace swaflow
