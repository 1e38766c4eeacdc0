#pragma once

#include <mutex>

#include <swaflow/datasets/codecs/decode.hpp>
#include <swaflow/model/faces/follower.hpp>
#include <swaflow/nodes/faces/face_steps.hpp>
#include <swaflow/nodes/transforms/decode_guard.hpp>

namespace swaflow {

class VideoClip;

/// Detects, aligns and crops the faces of image files. Safe from any thread.
/// A result whose record has another status than "ok" has no pixels.
class FaceFinder : public std::enable_shared_from_this<FaceFinder> {
 public:
  /// With no detector, each image is one face. `model_side` is the side of a crop that a model needs, or 0.
  FaceFinder(FindFaces options, Framing framing, int model_side, std::optional<faces::DetectorFile> detector);

  /// Takes a face, and gives the bytes that it keeps of it.
  using Emit = std::function<std::size_t(DetectedFace)>;

  /// Emits at least one result for each page, and for each frame of a clip.
  void detect(const ImageFile& file, DecodeGuard& guard, const Emit& emit);
  [[nodiscard]] DetectedFace align(DetectedFace detected);
  [[nodiscard]] Sample crop(const DetectedFace& detected, int max_side) const;

 private:
  using Detections = std::vector<DetectedFace>;
  struct ReturnDetector {
    FaceFinder* owner;
    void operator()(faces::Detector* detector) const;
  };
  using DetectorLease = std::unique_ptr<faces::Detector, ReturnDetector>;

  /// Null if there is no detector.
  DetectorLease lease_detector();
  [[nodiscard]] bool is_too_small(const DetectedFace& detected) const;
  [[nodiscard]] int crop_side() const { return std::min(options_.at_least, options_.max_side); }

  [[nodiscard]] DetectedFace from_shard(const ImageFile& file) const;
  void detect_pages(const ImageFile& file, DecodeGuard& guard, const Emit& emit);
  void detect_clip(const ImageFile& file, const VideoClip& clip, DecodeGuard& guard, const Emit& emit);
  /// With a follower, the pixels are its video's next frame.
  Detections detect_pixels(const ImageFile& file, faces::Follower* follower);
  Detections detect_image(const Annotation& page, const Image& image, faces::Photo::Decode decode, bool random_access,
                          faces::Detector* detector, faces::Follower* follower = nullptr) const;
  Detections describe(const Annotation& page, faces::Photo photo, std::vector<faces::Face> found,
                      faces::Detector* detector) const;

  FindFaces options_;
  Framing framing_;
  int model_side_;
  std::optional<faces::DetectorFile> detector_;

  std::mutex mutex_;
  std::vector<std::unique_ptr<faces::Detector>> idle_;
};

}  // namespace swaflow
