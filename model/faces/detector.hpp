#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <opencv2/core/mat.hpp>

#include <swaflow/core/files.hpp>

namespace swaflow {
struct DeviceConfig;
}

namespace swaflow::faces {

class YuNetQueue;

/// The eyes, the tip of the nose and the corners of the mouth. Of each pair, the one on the upright image's left is
/// first.
using Landmarks = std::array<cv::Point2f, 5>;

/// The usual width of a face's box, in heights.
inline constexpr float box_aspect = 0.8F;

/// A face's box is as YuNet draws it, whichever detector found it.
struct Face {
  /// Its angle is the face's tilt plus that of the print that shows it, in degrees clockwise.
  cv::RotatedRect box{};
  float score = 0;
  /// How far the photo must be rotated clockwise for this face to be upright: 0, 90, 180 or 270.
  int rotation = 0;
  /// The cascade has none.
  std::optional<Landmarks> landmarks{};
};

/// One pass over one image. For one thread at a time.
class Detector {
 public:
  virtual ~Detector() = default;
  /// The faces in grey or RGB pixels that are roughly upright, best first.
  virtual std::vector<Face> scan(const cv::Mat& pixels, float min_score) = 0;
  /// How much more than usual a rotated face must score.
  [[nodiscard]] virtual float rotation_margin() const { return 0; }
};

/// YuNet's .safetensors or .onnx file, or a cascade's .xml file.
struct DetectorFile {
  fs::path path{};
  /// Shared by the detectors that `load` gives. Null for the CPU.
  std::shared_ptr<YuNetQueue> gpu{};

  [[nodiscard]] bool is_cascade() const { return path.extension() == ".xml"; }
  /// "YuNet (0123456789abcdef)", with the file's hash. Outputs record it.
  [[nodiscard]] std::string name() const;
  /// Throws Error if the file is no such detector.
  [[nodiscard]] std::unique_ptr<Detector> load() const;
  /// If `device` is a GPU, the YuNets that `load` gives from now on scan large images there, in common batches.
  void use_device(const DeviceConfig& device);

  bool operator==(const DetectorFile&) const = default;
};

/// `choice` is "yunet" or "auto", for the file that SWAFLOW_YUNET names or else the installed YuNet; "cascade"; or a
/// path.
DetectorFile find_detector(const std::string& choice);

/// The detector that has this `name()`, among those installed and those that earlier versions downloaded. Throws Error
/// if it is gone.
DetectorFile find_recorded_detector(const std::string& name);

}  // namespace swaflow::faces
