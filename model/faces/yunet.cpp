#include <swaflow/model/faces/yunet.hpp>

#include <algorithm>
#include <array>
#include <numbers>

#include <opencv2/dnn/dnn.hpp>
#include <opencv2/dnn/shape_utils.hpp>
#include <opencv2/imgproc.hpp>

#include <swaflow/model/faces/rows.hpp>

namespace swaflow::faces {
namespace {

/// The channels of the stem, and after each unit: eleven in the backbone, then one for each level, coarsest first.
constexpr std::array widths{16, 16, 16, 32, 32, 64, 64, 64, 64, 64, 64, 64, 64, 64, 64};
/// What a level's heads give at each place: a class, a box, an objectness and five landmarks.
constexpr std::array head_widths{1, 4, 1, 10};
constexpr int levels = 3;

/// Hands out a network's convolutions in their order.
class Convolutions {
 public:
  explicit Convolutions(const cv::dnn::Net& network) {
    for (const std::string& name : network.getLayerNames()) {
      if (const auto layer = network.getLayer(name); layer->type == "Convolution") blobs_.push_back(layer->blobs);
    }
  }

  Filter take(int outputs, int inputs, int kernel) {
    const std::vector<int> shape{outputs, inputs, kernel, kernel};
    const auto blobs = next_ < blobs_.size() ? blobs_[next_++] : std::vector<cv::Mat>();
    fit_ = fit_ && blobs.size() == 2 && cv::dnn::shape(blobs[0]) == shape && std::cmp_equal(blobs[1].total(), outputs);
    Filter filter(inputs * kernel * kernel + 1, outputs, 0.0F);
    if (fit_) cv::vconcat(blobs[0].reshape(1, outputs).t(), blobs[1].reshape(1, 1), filter);
    return filter;
  }

  /// Whether all were taken, each with the shape that was asked for.
  [[nodiscard]] bool fit() const { return fit_ && next_ == blobs_.size(); }

 private:
  std::vector<std::vector<cv::Mat>> blobs_;
  std::size_t next_ = 0;
  bool fit_ = true;
};

struct Unit {
  Filter pointwise, depthwise;
};

float sigmoid(float x) { return 1 / (1 + std::exp(-x)); }

/// `values` are the heads' at `place`, on a level with this stride.
Face face_of(const float* values, cv::Point2f place, float stride, float score) {
  const auto landmark = [&](std::ptrdiff_t index) { return cv::Point2f(values[6 + 2 * index], values[7 + 2 * index]); };
  // In profile the eyes nearly coincide, and the line from them to the mouth takes over.
  const cv::Point2f down = (landmark(3) + landmark(4) - landmark(0) - landmark(1)) / 2;
  const cv::Point2f across = landmark(1) - landmark(0) + cv::Point2f(down.y, -down.x) / 2;
  const float angle = std::atan2(across.y, across.x) * 180 / std::numbers::pi_v<float>;
  const cv::Size2f size(std::exp(values[3]), std::exp(values[4]));
  return {{(place + cv::Point2f(values[1], values[2])) * stride, size * stride, angle}, score};
}

void add_faces(const Rows& heads, float stride, float min_score, std::vector<Face>& faces) {
  // Neither factor of a score's square is over 1, so this passes over most places with no exponential.
  const float least = -std::log(1 / (min_score * min_score) - 1);
  for (int y = 0; y < heads.size.height; ++y) {
    const float* values = heads.next();
    for (int x = 0; x < heads.size.width; ++x, values += heads.channels) {
      if (std::min(values[0], values[5]) < least) continue;
      const float score = std::sqrt(sigmoid(values[0]) * sigmoid(values[5]));
      if (score >= min_score) faces.push_back(face_of(values, cv::Point(x, y), stride, score));
    }
  }
}

std::vector<Face> without_overlaps(const std::vector<Face>& faces) {
  std::vector<cv::Rect> boxes;
  std::vector<float> scores;
  for (const auto& [box, score] : faces) {
    const cv::Point2f corner = box.center - cv::Point2f(box.size) / 2;
    boxes.emplace_back(int(corner.x), int(corner.y), int(box.size.width), int(box.size.height));
    scores.push_back(score);
  }
  constexpr float overlap = 0.3F;
  constexpr int most_boxes = 20'000;
  std::vector<int> best;
  cv::dnn::NMSBoxes(boxes, scores, 0, overlap, best, 1, most_boxes);
  std::vector<Face> kept(best.size());
  std::ranges::transform(best, kept.begin(), [&](int index) { return faces[index]; });
  return kept;
}

class YuNet : public Detector {
 public:
  explicit YuNet(Convolutions& weights) : stem_(weights.take(widths[0], 3, 3)) {
    // The file's taps are by colour, from blue.
    const Filter by_colour = stem_.clone();
    for (int row = 0; row < 27; ++row) by_colour.row((2 - row % 3) * 9 + row / 3).copyTo(stem_.row(row));
    const auto unit = [&](int inputs, int outputs) {
      const Filter pointwise = weights.take(outputs, inputs, 1);
      return Unit{pointwise, weights.take(outputs, 1, 3)};
    };
    for (std::size_t i = 1; i < widths.size(); ++i) units_.push_back(unit(widths[i - 1], widths[i]));
    // A level's four heads run side by side, as one unit.
    const auto append = [](Filter& all, const Filter& more) {
      all.empty() ? more.copyTo(all) : cv::hconcat(all, more, all);
    };
    for (const int width : head_widths) {
      for (Unit& heads : heads_) {
        const Unit head = unit(widths.back(), width);
        append(heads.pointwise, head.pointwise);
        append(heads.depthwise, head.depthwise);
      }
    }
  }

  std::vector<Face> scan(const cv::Mat& pixels, float min_score) override {
    cv::Mat rgb = pixels;
    if (pixels.channels() == 1) cv::cvtColor(pixels, rgb, cv::COLOR_GRAY2RGB);
    auto through = [unit = units_.begin()](int count, Rows rows) mutable {
      for (; count-- > 0; ++unit) rows = separable(std::move(rows), unit->pointwise, unit->depthwise, true);
      return rows;
    };
    const cv::Size padded(int(cv::alignSize(rgb.cols, 32)), int(cv::alignSize(rgb.rows, 32)));
    Rows map = through(4, pooled(through(1, stem(rgb, padded, stem_))));
    std::array<Rows, levels> backbone;
    for (Rows& level : backbone) map = level = stored(through(2, pooled(map)));
    std::vector<Face> faces;
    for (int level = levels - 1; level >= 0; --level) {
      map = through(1, level == levels - 1 ? backbone[level] : merged(backbone[level], map));
      if (level > 0) map = stored(map);
      const Unit& heads = heads_[level];
      add_faces(separable(map, heads.pointwise, heads.depthwise, false), float(8 << level), min_score, faces);
    }
    return without_overlaps(faces);
  }

 private:
  Filter stem_;
  std::vector<Unit> units_;
  /// Finest first.
  std::array<Unit, levels> heads_;
};

}  // namespace

std::unique_ptr<Detector> load_yunet(const std::string& onnx) {
  Convolutions weights(cv::dnn::readNetFromONNX(onnx.data(), onnx.size()));
  auto detector = std::make_unique<YuNet>(weights);
  return weights.fit() ? std::move(detector) : nullptr;
}

}  // namespace swaflow::faces
