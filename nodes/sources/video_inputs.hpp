#pragma once

#include <swaflow/datasets/video/live_photos.hpp>
#include <swaflow/nodes/sources/video_clips.hpp>
#include <swaflow/nodes/sources/walk.hpp>

namespace swaflow {

/// The `Origin::tag` of all that is made from one clip, or one frame, of a walk's video. Its name is the video's.
struct ClipTag : InputTag {
  ClipTag(const FileInput& video, const VideoClip& clip)
      : InputTag(video), number(clip.number), is_last(clip.is_last), start(clip.start) {}

  /// Null for an item that is not from a video.
  static const ClipTag* of(const Origin& origin) { return dynamic_cast<const ClipTag*>(origin.tag.get()); }

  std::uint64_t number;
  bool is_last;
  Milliseconds start;
};

/// Opens the videos that a walk meets, one at a time, and sends their clips or frames. It waits, so it needs the
/// source's own thread.
class VideoInputs {
 public:
  /// Make it once the graph has opened.
  VideoInputs(const Context& context, const Walk& walk);

  /// Reads little more than the header. Null for a video that is skipped, and for an image with a video's name, whose
  /// `is_video` it clears. Throws BadItem.
  std::unique_ptr<VideoReader> open(FileInput& input);
  /// Takes a video, and opens or skips it. What cannot be opened comes back as a failure, and an image with a video's
  /// name as it is.
  std::optional<FileInput> take(FileInput input);
  /// Whether a video has more to send.
  [[nodiscard]] bool is_open() const { return video_ != nullptr; }
  void send_next(Output& out);
  /// Leaves the rest of the open video unsent, and returns the time at which that starts.
  Milliseconds close();
  /// By kind, as a Walker counts them.
  [[nodiscard]] const std::map<std::string, std::uint64_t>& skipped() const { return skipped_; }

 private:
  VideoData data_of(FileInput& input);
  std::unique_ptr<VideoClip> next_clip();

  const Context& context_;
  bool takes_videos_;
  VideoOptions options_;
  LivePhotos live_photos_;
  MemberReader members_;
  std::shared_ptr<MemoryBudget> budget_;
  std::map<std::string, std::uint64_t> skipped_;
  FileInput input_;
  std::unique_ptr<VideoReader> video_;
  std::unique_ptr<VideoClip> first_clip_;
};

/// Lists the inputs again, for `WalkInfo::finds_video`.
bool finds_video(const Context& context, const Walk& walk, WalkOptions options);

}  // namespace swaflow
