#include <swaflow/model/faces/proposals.hpp>

#include <algorithm>

namespace swaflow::faces {
namespace {

using Faces = std::vector<Face>;

/// The detector pads its input to a multiple of this.
constexpr int input_multiple = 32;
/// A photo is also seen at this side, inside a margin, for the faces that are too large at the full side.
constexpr int coarse_side = 160;
constexpr int coarse_margin = 32;

/// A picture that is longer than this, in short sides, is searched in tiles, each as closely as a 3:2 photo would be.
constexpr float max_untiled_aspect = 2.25F;
constexpr float photo_aspect = 1.5F;
/// A tile's least length, in short sides. Neighbours overlap by one short side, so that every face is whole in one.
constexpr float tile_aspect = 3;
/// The detector loses little on pixels that are enlarged by this much.
constexpr float max_enlargement = 1.25F;

/// Heights in the detector's pixels: a face that it nearly misses, and one that it is sure to see.
constexpr float tiny_face = 16;
constexpr float clear_face = 32;
/// Four quarters at this zoom overlap by a clear face.
constexpr float quarter_zoom = 1.85F;
/// With fewer of the photo's pixels to one of the detector's, zooming shows nothing new.
constexpr float min_step_to_zoom = 1.4F;
/// Tiny faces will need this much more detail for their crops, and many of them score so near the threshold that
/// any loss of detail changes which are found.
constexpr float tiny_face_detail = 4;

cv::Size padded(cv::Size2f size) {
  constexpr float rounding_error = 0.01F;
  const auto pad = [](float side) {
    return input_multiple * std::max(1, cvCeil((side - rounding_error) / input_multiple));
  };
  return {pad(size.width), pad(size.height)};
}

class Proposer {
 public:
  Proposer(Detector& detector, Photo& photo, const ProposalOptions& options)
      : detector_(detector), photo_(photo), options_(options) {}

  Faces run() {
    const cv::Size2f size = rotated(photo_.size(), options_.rotation);
    const cv::RotatedRect whole(photo_.centre(), size, -float(options_.rotation));
    const auto [short_side, long_side] = std::minmax(size.width, size.height);
    const bool is_long = long_side > max_untiled_aspect * short_side && short_side >= tiny_face &&
                         long_side > max_enlargement * float(options_.side);
    const float extent = is_long ? photo_aspect * short_side : long_side;
    step_ = std::max(1.0F, extent / float(options_.side));
    if (is_long) photo_.require_detail({{}, photo_.size()}, max_enlargement * step_);

    const float coarse_step = extent / coarse_side;
    for (const cv::RotatedRect& tile : is_long ? tiles_of(whole) : std::vector{whole}) {
      const cv::Size coarse = is_long ? padded(tile.size / coarse_step) : cv::Size(coarse_side, coarse_side);
      const std::size_t first = faces_.size();
      scan(tile.center, coarse_step, coarse + cv::Size(coarse_margin, coarse_margin), options_.min_score);
      if (long_side <= coarse_side) break;
      scan(tile.center, step_, padded(tile.size / step_), options_.min_score);
      if (options_.zoom && step_ >= min_step_to_zoom && has_tiny_face(first)) scan_quarters(tile);
    }
    std::ranges::stable_sort(faces_, std::greater(), &Face::score);
    return without_duplicates(faces_);
  }

 private:
  [[nodiscard]] std::vector<cv::RotatedRect> tiles_of(const cv::RotatedRect& whole) const {
    const bool is_wide = whole.size.width > whole.size.height;
    const auto [overlap, length] = std::minmax(whole.size.width, whole.size.height);
    const float longest_tile = std::max(tile_aspect * overlap, 2 * float(options_.side));
    const int count = cvCeil((length - overlap) / (longest_tile - overlap));
    const float stride = (length - overlap) / float(count);
    const cv::Size2f size = rotated({stride + overlap, overlap}, is_wide ? 0 : 90);
    std::vector<cv::RotatedRect> tiles;
    for (int i = 0; i < count; ++i) {
      const float along = (stride * float(i) + (stride + overlap) / 2) / length;
      const cv::Point2f place = is_wide ? cv::Point2f(along, 0.5F) : cv::Point2f(0.5F, along);
      tiles.emplace_back(from_frame(whole, {1, 1}, place), size, whole.angle);
    }
    return tiles;
  }

  /// Each of the detector's pixels is `step` of the photo's wide.
  void scan(cv::Point2f centre, float step, cv::Size size, float min_score, float max_height = INFINITY) {
    const cv::RotatedRect frame(centre, cv::Size2f(size) * step, -float(options_.rotation));
    for (Face& face : detect_in(detector_, photo_, frame, size, min_score)) {
      face.rotation = options_.rotation;
      const bool is_noise = face.score < candidate_score && face.box.size.height < tiny_face * step;
      if (!is_noise && face.box.size.height < max_height) faces_.push_back(face);
    }
  }

  /// Among the faces from `first` on. A weaker detection of a face that is not tiny does not count.
  [[nodiscard]] bool has_tiny_face(std::size_t first) const {
    Faces faces(faces_.begin() + std::ptrdiff_t(first), faces_.end());
    std::ranges::stable_sort(faces, std::greater(), &Face::score);
    return std::ranges::any_of(without_duplicates(faces), [&](const Face& face) {
      return face.score >= candidate_score && face.box.size.height < tiny_face * step_;
    });
  }

  void scan_quarters(const cv::RotatedRect& tile) {
    photo_.require_detail({{}, photo_.size()}, step_ / tiny_face_detail);
    constexpr float near = 0.5F / quarter_zoom;
    for (const float y : {near, 1 - near}) {
      for (const float x : {near, 1 - near}) {
        scan(from_frame(tile, {1, 1}, {x, y}), step_ / quarter_zoom, padded(tile.size / step_), candidate_score,
             clear_face * step_);
      }
    }
  }

  Detector& detector_;
  Photo& photo_;
  const ProposalOptions& options_;
  float step_ = 1;
  Faces faces_;
};

}  // namespace

Faces propose_faces(Detector& detector, Photo& photo, const ProposalOptions& options) {
  return Proposer(detector, photo, options).run();
}

Faces without_duplicates(const Faces& faces) {
  Faces kept;
  for (const Face& face : faces) {
    if (std::ranges::none_of(kept, [&](const Face& other) { return is_same_face(face, other); })) kept.push_back(face);
  }
  return kept;
}

}  // namespace swaflow::faces
