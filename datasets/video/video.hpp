#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include <opencv2/core/mat.hpp>

#include <swaflow/datasets/video/frame_name.hpp>

namespace swaflow {

struct VideoOptions {
  /// The frames are those on screen at 0, 1/fps, 2/fps seconds and so on. 0 gives each frame once, at its own time.
  double fps = 2;
  /// A video with larger frames is `too_large`.
  std::uint64_t max_pixels = 250'000'000;
  /// Each clip is one frame, which the reader has decoded already.
  bool single_frames = false;
  /// For what the reader decodes itself: single frames, and the frames between keyframes that are very far apart.
  int threads = 1;
};

/// A frame, or else the place where some are lost.
struct VideoFrame {
  Milliseconds time = 0;
  /// 8-bit RGB as a player shows it: upright, with square pixels, and with HDR mapped to the standard range.
  cv::Mat pixels{};
  /// "ok", "unreadable" or "truncated".
  std::string status = "ok";
  std::string error{};
};

/// A few seconds of a video, which any thread can decode without the rest.
class VideoClip {
 public:
  virtual ~VideoClip() = default;

  /// Gives at least one frame, in order of time.
  virtual void decode(const std::function<void(VideoFrame)>& visit) const = 0;

  /// From 0. A video is always divided in the same way, given `fps` and `single_frames`.
  std::uint64_t number = 0;
  bool is_last = false;
  Milliseconds start = 0;
  /// The memory that it holds, and about the most that decoding it takes.
  std::uint64_t bytes = 0, decoding_bytes = 0;
};

/// Reads a video once, from front to back. It opens no other file or address, whatever the video names. For one thread
/// at a time, and for only one of `next_clip`, `list_frames` and `frame_at`.
///
///     const auto video = open_video("interview.mp4", {.fps = 5});
///     while (const auto clip = video->next_clip()) clip->decode([](VideoFrame frame) { use(frame.pixels); });
class VideoReader {
 public:
  virtual ~VideoReader() = default;

  /// Nothing if the header does not say.
  [[nodiscard]] virtual std::optional<Milliseconds> duration() const = 0;
  /// Whether it carries the identifier by which Apple's devices pair a Live Photo's clip with its still.
  [[nodiscard]] virtual bool has_live_photo_tag() const = 0;

  /// Null after the last. There is at least one.
  virtual std::unique_ptr<VideoClip> next_clip() = 0;
  /// The frames without their pixels. Nothing is decoded, so only damage to the file's structure is listed.
  virtual std::vector<VideoFrame> list_frames() = 0;
  /// The frame on screen at this time. It is quickest if the times rise. Throws BadItem if there is none.
  virtual cv::Mat frame_at(Milliseconds time) = 0;
};

/// A video's bytes.
struct VideoData {
  std::uint64_t size = 0;
  /// Fills `out`, unless the data ends first, and returns the count.
  std::function<std::size_t(std::uint64_t offset, std::span<char> out)> read_at{};

  /// A local file or a URL. Throws BadItem if it cannot be opened.
  static VideoData of_file(const std::string& path);
  static VideoData of_bytes(std::string bytes);
};

/// Throws BadItem with the status "unreadable", "truncated", "too_large" or "unsupported". This and the reader throw
/// a plain Error if storage keeps failing.
std::unique_ptr<VideoReader> open_video(const VideoData& data, const VideoOptions& options = {});
inline std::unique_ptr<VideoReader> open_video(const std::string& path, const VideoOptions& options = {}) {
  return open_video(VideoData::of_file(path), options);
}

}  // namespace swaflow

/// What the FFmpeg module exports. The caller owns the result.
extern "C" swaflow::VideoReader* swaflow_open_video(const swaflow::VideoData& data,
                                                    const swaflow::VideoOptions& options);
