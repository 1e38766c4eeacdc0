#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <opencv2/core/mat.hpp>

namespace swaflow {

/// All that is known of one image, or of one face in it, but its pixels.
///
///     Record record{.name = "happy/1.jpg", .label = 1, .hash = hash_pixels(pixels)};
struct Record {
  std::string name{};
  /// An index into the class names, or -1 for none.
  int label = -1;
  /// One count a class, or empty.
  std::vector<float> votes{};
  /// `hash_pixels` of the decoded source, which finds duplicates.
  std::uint64_t hash = 0;
  /// Which of the photo's faces, from 0.
  int face = 0;
  /// In the pixels of the upright photo. Empty means the whole image.
  cv::Rect2f box{};
  /// The detector's.
  float score = 0;
  /// The turn, in degrees, at which the face was found.
  int rotation = 0;
  /// "ok", or why there are no pixels: "no_face", "unreadable" and so on.
  std::string status = "ok";
  std::string error{};

  bool operator==(const Record&) const = default;
};

/// Equal for images of equal size, channels and pixels.
std::uint64_t hash_pixels(const cv::Mat& pixels);

}  // namespace swaflow
