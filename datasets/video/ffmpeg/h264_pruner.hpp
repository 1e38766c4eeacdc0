#pragma once

#include <optional>

#include <swaflow/datasets/video/ffmpeg/gop.hpp>
#include <swaflow/datasets/video/ffmpeg/h264_headers.hpp>

namespace swaflow::ffmpeg::h264 {

/// Finds the reference frames that no wanted frame is predicted from, such as the middle one of three B-frames, and
/// cuts their packets down to the headers. The decoder needs those to keep its lists of references right.
class Pruner {
 public:
  explicit Pruner(const AVCodecParameters& codec);

  /// Takes each group that one decoder gets, in order. From the first that it cannot follow, it changes nothing.
  void prune(Gop& gop);

 private:
  std::optional<HeaderParser> parser_;
};

}  // namespace swaflow::ffmpeg::h264
