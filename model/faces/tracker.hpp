#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <opencv2/core/mat.hpp>

namespace swaflow::faces {

/// A part of a frame in a few RGB pixels, which is enough to tell shots apart, and mostly the faces in one shot.
struct Appearance {
  static constexpr int side = 10;

  /// `frame` is RGB. A region outside it is black.
  static Appearance of(const cv::Mat& frame, cv::Rect region);

  std::array<std::uint8_t, side * side * 3> pixels{};
};

/// A face in one frame.
struct Observation {
  cv::Rect box;
  Appearance appearance;
};

/// Numbers the faces of one video from 0, so that a face keeps its number from frame to frame. It goes by motion and
/// appearance, and recognises nobody: a face gets a new number after a cut, or when it has been away for a while.
///
///     Tracker tracker;
///     for (const Frame& frame : frames) use(tracker.add(frame.time, frame.appearance, frame.faces));
class Tracker {
 public:
  Tracker() = default;
  /// Goes on from the `state()` of another.
  explicit Tracker(const std::string& state);

  /// Takes the next frame, with its time in milliseconds. Gives each face's track.
  std::vector<int> add(std::int64_t time, const Appearance& frame, std::span<const Observation> faces);
  /// As text.
  [[nodiscard]] std::string state() const;

 private:
  struct Track {
    int number = 0;
    /// When it was last seen, and in how many frames.
    std::int64_t time = 0, frames = 0;
    cv::Rect box{};
    /// In pixels a second.
    cv::Point velocity{};
    Appearance appearance{};

    /// Infinite if it cannot be this track's face. `is_doubtful` asks for a closer likeness.
    [[nodiscard]] double cost(const Observation& face, std::int64_t now, bool is_doubtful) const;
    void extend(const Observation& face, std::int64_t now);
  };

  std::vector<Track> tracks_;
  int next_number_ = 0;
  /// Of the last frame.
  std::int64_t time_ = 0;
  Appearance frame_;
};

}  // namespace swaflow::faces
