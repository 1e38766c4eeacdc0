#pragma once

#include <set>

#include <swaflow/datasets/video/ffmpeg/h264_pruner.hpp>

namespace swaflow::ffmpeg {

/// A decoded frame, and when it is on screen.
struct Picture {
  /// Null where damage begins. It lasts until the next keyframe.
  FramePointer frame{};
  Milliseconds from = 0, until = 0;
};

/// Decodes each group afresh, so that its frames do not depend on which groups came before. A frame that is not wanted
/// may be left out, and the one before it then stays on screen.
class Decoder {
 public:
  Decoder(std::shared_ptr<const Stream> stream, int threads);

  void add(Gop gop);
  /// Nothing once all that was added has been decoded.
  std::optional<Picture> next();

 private:
  void step(const Gop& gop);
  void send(const Packet& packet, const Gop& gop);
  void receive(FramePointer frame, const Gop& gop);
  void release(Milliseconds until);
  void fail(int result, const Gop& gop);
  void finish(const Gop& gop);

  std::shared_ptr<const Stream> stream_;
  CodecContext context_;
  bool skips_frames_;
  std::optional<h264::Pruner> pruner_;
  std::deque<Gop> gops_;
  std::size_t next_packet_ = 0;
  /// Of the packets that have been sent, for a stream without display times.
  std::multiset<Milliseconds> times_;
  /// It waits for the next frame, which tells its `until`.
  Picture held_;
  std::deque<Picture> ready_;
  bool failed_ = false;
};

}  // namespace swaflow::ffmpeg
