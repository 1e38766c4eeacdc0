#pragma once

#include <deque>

#include <swaflow/datasets/video/ffmpeg/demuxer.hpp>

namespace swaflow::ffmpeg {

/// A group of pictures: all the packets that the frames from one keyframe to the next need. A very long group comes
/// in pieces, which one decoder must take in order.
struct Gop {
  std::vector<Packet> packets{};
  /// The times of its frames. In an open group, the last of these follow the next keyframe in the file.
  Milliseconds start = 0, end = never;
  bool is_first_piece = true, is_last_piece = true;

  [[nodiscard]] bool is_whole() const { return is_first_piece && is_last_piece; }
  [[nodiscard]] std::uint64_t bytes() const;
  /// Sets each packet's `is_wanted` by when its frame comes on screen and leaves it.
  void mark_wanted(const std::function<bool(Milliseconds from, Milliseconds until)>& wants);
  /// No frame depends on a packet that follows it.
  void drop_unwanted_tail();
};

/// The times that `VideoOptions::fps` asks for while one frame is on screen.
std::vector<Milliseconds> sample_times(double fps, Milliseconds from, Milliseconds until);

class GopReader {
 public:
  GopReader(const VideoData& data, const VideoOptions& options)
      : demuxer(data, options.max_pixels), fps_(options.fps) {}

  std::optional<Gop> next();

  Demuxer demuxer;

 private:
  /// Null past the end.
  const Packet* peek(std::size_t ahead);
  [[nodiscard]] bool is_too_long(const Gop& gop, std::uint64_t bytes) const;
  void close(Gop& gop);

  double fps_;
  std::deque<Packet> ahead_;
  bool is_inside_ = false;
  Milliseconds start_ = -never, shown_until_ = -never;
};

}  // namespace swaflow::ffmpeg
