#pragma once

#include <memory>
#include <string>
#include <vector>

#include <opencv2/core/mat.hpp>

#include <swaflow/core/files.hpp>

namespace swaflow::faces {

/// A face's box is as YuNet draws it, whichever detector found it.
struct Face {
  /// Its angle is the face's tilt, in degrees clockwise.
  cv::RotatedRect box{};
  float score = 0;
};

/// One look at one image. For one thread at a time.
class Detector {
 public:
  virtual ~Detector() = default;
  /// The faces in grey or RGB pixels that are roughly upright, best first.
  virtual std::vector<Face> scan(const cv::Mat& pixels, float min_score) = 0;
  /// How much more than usual a face must score before a photo is turned for it.
  [[nodiscard]] virtual float turn_margin() const { return 0; }
};

struct DetectorChoice {
  fs::path file{};
  bool is_cascade = false;
  /// Why it is the cascade and how to get YuNet, if that was not asked for.
  std::string warning{};

  /// "YuNet (0123456789abcdef)", with the file's hash.
  [[nodiscard]] std::string name() const;
  /// Throws Error if the file is no such detector.
  [[nodiscard]] std::unique_ptr<Detector> load() const;
};

/// `name` is "yunet", which is the file that SWAFLOW_YUNET names, or else comes from the Hugging Face hub or its cache;
/// "cascade"; "auto", which is the first of those that can be had; or a YuNet .onnx or cascade .xml file.
DetectorChoice choose_detector(const std::string& name, const fs::path& cascade_file);

}  // namespace swaflow::faces
