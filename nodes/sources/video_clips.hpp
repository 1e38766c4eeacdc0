#pragma once

#include <atomic>

#include <swaflow/core/memory.hpp>
#include <swaflow/datasets/video/video.hpp>
#include <swaflow/nodes/sample.hpp>

// How a walk's videos travel. Where find_faces alone reads them, each item is a clip that is still compressed, so that
// its threads share the decoding and only crops are held. Otherwise each item is a decoded frame.
namespace swaflow {

/// Declared by each node that takes the pixels out of image files.
struct ReadsPixels {
  /// True if it decodes clips. It may know that only once it has opened.
  std::shared_ptr<std::atomic<bool>> takes_clips = std::make_shared<std::atomic<bool>>(false);
  int max_megapixels = 250;
};

/// In the field `clip_field` of an ImageFile that is named as the video, and has no content.
struct PendingClip {
  /// An edge does not count a field's bytes, so the walk waits for room in a budget of its own.
  std::shared_ptr<MemoryBudget> budget;
  MemoryBudget::Reservation room;
  std::unique_ptr<const VideoClip> clip;
};

/// It holds a `std::shared_ptr<PendingClip>`, which the node that decodes the clip empties.
inline constexpr const char* clip_field = "video_clip";

/// The frame with its name and status.
inline ImageFile image_file_of(std::string_view video, VideoFrame frame) {
  ImageFile file;
  file.record.name = frame_name(video, frame.time);
  file.record.status = std::move(frame.status);
  file.record.error = std::move(frame.error);
  file.pixels = std::move(frame.pixels);
  return file;
}

}  // namespace swaflow
