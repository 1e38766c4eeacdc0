#pragma once

#include <swaflow/model/faces/detector.hpp>
#include <swaflow/model/faces/photo.hpp>
#include <swaflow/nodes/faces/find_faces.hpp>

// The three steps of find_faces as nodes of their own, for graphs that do something in between:
//
//     files | DetectFaces{} | Filter{.min_score = 0.9} | AlignFaces{} | CropFaces{}
namespace swaflow {

class FaceFinder;

/// A face that has yet to be cropped.
struct DetectedFace : Annotation {
  /// In the photo's pixels. Change this to change the crop: `record.box` is then made from it.
  faces::Face face{};
  /// Decoded as far as its faces need, and shared by them. Null if the image is a face crop already.
  std::shared_ptr<const faces::Photo> photo{};
  /// The image, if it is a face crop already.
  cv::Mat pixels{};
  /// The input gave `record.box`, which stays as it is.
  bool box_is_given = false;
  /// The faces that share `photo`.
  std::size_t faces_in_photo = 1;
  /// The detector and framing that the later steps use.
  std::shared_ptr<FaceFinder> finder{};

  [[nodiscard]] std::size_t bytes() const {
    return sizeof(DetectedFace) + (photo ? photo->bytes() / faces_in_photo : pixels.total() * pixels.channels());
  }
};

struct DetectFaces {
  using Input = ImageFile;
  using Output = DetectedFace;

  std::string detector = FindFaces{}.detector;
  std::optional<std::filesystem::path> model{};
  double min_score = FindFaces{}.min_score;
  int min_size = FindFaces{}.min_size;
  int search_side = FindFaces{}.search_side;
  bool turns = FindFaces{}.turns;
  int at_least = FindFaces{}.at_least;
  int max_megapixels = FindFaces{}.max_megapixels;
  std::string device = FindFaces{}.device;

  static Schema<DetectFaces> schema();
  [[nodiscard]] std::unique_ptr<Node> make() const;
};

struct AlignFaces {
  static Schema<AlignFaces> schema();
  DetectedFace operator()(DetectedFace face) const;
};

struct CropFaces {
  using Input = DetectedFace;
  using Output = Sample;

  int max_side = FindFaces{}.max_side;

  static Schema<CropFaces> schema();
  [[nodiscard]] std::unique_ptr<Node> make() const;
};

}  // namespace swaflow
