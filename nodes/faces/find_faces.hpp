#pragma once

#include <swaflow/core/framing.hpp>
#include <swaflow/nodes/sample.hpp>
#include <swaflow/pipeline/bind.hpp>

namespace swaflow {

/// Detecting, aligning and cropping in one node, so that only crops travel on. face_steps.hpp has them apart.
/// Each sample has its face's box and, from YuNet, its five landmarks, in the crop's pixels.
struct FindFaces {
  using Input = ImageFile;
  using Output = Sample;

  std::string detector = "auto";
  std::optional<std::filesystem::path> model{};
  double min_score = 0.8;
  int min_size = 24;
  int search_side = 800;
  bool turns = true;
  int at_least = 96;
  int max_side = 256;
  int max_megapixels = 250;
  std::string device = "cpu";

  static Schema<FindFaces> schema();
  [[nodiscard]] std::unique_ptr<Node> make() const;
};

/// Metadata, from a node that crops faces.
struct FaceInfo {
  /// Differs when the detector does.
  std::string detector;
  Framing framing;
};

/// Declared by a node that resumes an unfinished output. Unless the user names another detector, the run keeps this
/// one.
struct EarlierDetector {
  /// The `FaceInfo::detector` that the output records.
  std::string name;
};

/// The face as find_faces cropped it, whatever has been done to the sample since; without that node, its pixels.
cv::Mat crop_of(const Sample& sample);

}  // namespace swaflow
