#include <swaflow/model/faces/yunet.hpp>

#include <algorithm>
#include <array>
#include <numbers>

#include <opencv2/dnn/dnn.hpp>
#include <opencv2/dnn/shape_utils.hpp>
#include <opencv2/imgproc.hpp>

#include <swaflow/model/faces/rows.hpp>
#include <swaflow/model/faces/yunet_queue.hpp>
#include <swaflow/model/files/safetensors.hpp>

namespace swaflow::faces {
namespace {

/// The channels of the stem, and after each unit: eleven in the backbone, then one for each level, coarsest first.
constexpr std::array widths{16, 16, 16, 32, 32, 64, 64, 64, 64, 64, 64, 64, 64, 64, 64};
/// What a level's heads give at each place: a class, a box, an objectness and five landmarks.
constexpr std::array head_widths{1, 4, 1, 10};
constexpr int levels = 3;
/// Where each head's values begin.
constexpr int class_head = 0;
constexpr int box_head = 1;
constexpr int objectness_head = 5;
constexpr int landmark_head = 6;
/// The stride of the finest level, and of the coarsest.
constexpr int finest_stride = 8;
constexpr int coarsest_stride = finest_stride << (levels - 1);

/// Each convolution's weight and bias, in the network's order.
using Blobs = std::vector<std::vector<cv::Mat>>;

Blobs read_onnx(const fs::path& file) {
  const std::string bytes = read_file(file);
  const cv::dnn::Net network = cv::dnn::readNetFromONNX(bytes.data(), bytes.size());
  Blobs blobs;
  for (const std::string& name : network.getLayerNames()) {
    if (const auto layer = network.getLayer(name); layer->type == "Convolution") blobs.push_back(layer->blobs);
  }
  return blobs;
}

Blobs read_tensors(const fs::path& file) {
  const RawTensors tensors = read_safetensors(file).tensors;
  Blobs blobs(tensors.size() / 2);
  for (std::size_t i = 0; i < blobs.size(); ++i) {
    for (const char* kind : {".weight", ".bias"}) {
      const auto found = tensors.find(cat("conv", i, kind));
      if (found == tensors.end()) return {};
      const RawTensor& tensor = found->second;
      const std::vector<int> shape(tensor.shape.begin(), tensor.shape.end());
      blobs[i].push_back(cv::Mat(tensor.values<float>(), true).reshape(1, shape));
    }
  }
  return blobs;
}

Blobs read_blobs(const fs::path& file) {
  return file.extension() == ".safetensors" ? read_tensors(file) : read_onnx(file);
}

/// Gives a network's convolutions in their order.
class Convolutions {
 public:
  explicit Convolutions(Blobs blobs) : blobs_(std::move(blobs)) {}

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
  Blobs blobs_;
  std::size_t next_ = 0;
  bool fit_ = true;
};

struct Unit {
  Filter pointwise, depthwise;
};

float sigmoid(float x) { return 1 / (1 + std::exp(-x)); }

/// `values` are the heads' at `place`, on a level with this stride.
Face face_of(const float* values, cv::Point2f place, float stride, float score) {
  const auto point = [&](std::size_t at) { return (place + cv::Point2f(values[at], values[at + 1])) * stride; };
  Landmarks landmarks;
  for (std::size_t i = 0; i < landmarks.size(); ++i) landmarks[i] = point(landmark_head + 2 * i);
  const auto& [left_eye, right_eye, nose, left_lip, right_lip] = landmarks;
  // In profile the eyes nearly coincide, and the line from them to the mouth takes over.
  const cv::Point2f down = (left_lip + right_lip - left_eye - right_eye) / 2;
  const cv::Point2f across = right_eye - left_eye + cv::Point2f(down.y, -down.x) / 2;
  const float angle = std::atan2(across.y, across.x) * 180 / std::numbers::pi_v<float>;
  const cv::Size2f size(std::exp(values[box_head + 2]), std::exp(values[box_head + 3]));
  return {.box = {point(box_head), size * stride, angle}, .score = score, .landmarks = landmarks};
}

void add_faces(const Rows& heads, float stride, float min_score, std::vector<Face>& faces) {
  // Neither factor of a score's square is over 1, so this skips most places with no exponential.
  const float least = -std::log(1 / (min_score * min_score) - 1);
  for (int y = 0; y < heads.size.height; ++y) {
    const float* values = heads.next();
    for (int x = 0; x < heads.size.width; ++x, values += heads.channels) {
      if (std::min(values[class_head], values[objectness_head]) < least) continue;
      const float score = std::sqrt(sigmoid(values[class_head]) * sigmoid(values[objectness_head]));
      if (score >= min_score) faces.push_back(face_of(values, cv::Point(x, y), stride, score));
    }
  }
}

std::vector<Face> non_max_suppression(const std::vector<Face>& faces) {
  std::vector<cv::Rect> boxes;
  std::vector<float> scores;
  for (const Face& face : faces) {
    const cv::RotatedRect& box = face.box;
    const cv::Point2f corner = box.center - cv::Point2f(box.size) / 2;
    boxes.emplace_back(int(corner.x), int(corner.y), int(box.size.width), int(box.size.height));
    scores.push_back(face.score);
  }
  constexpr float max_iou = 0.3F;
  constexpr int max_boxes = 20'000;
  std::vector<int> best;
  cv::dnn::NMSBoxes(boxes, scores, 0, max_iou, best, 1, max_boxes);
  std::vector<Face> kept(best.size());
  std::ranges::transform(best, kept.begin(), [&](int index) { return faces[index]; });
  return kept;
}

class YuNet : public Detector {
 public:
  YuNet(Convolutions& weights, std::shared_ptr<YuNetQueue> gpu)
      : stem_(weights.take(widths[0], 3, 3)), gpu_(std::move(gpu)) {
    // The file's taps are by colour, from blue, and ours are by position, from red.
    const Filter by_colour = stem_.clone();
    for (int tap = 0; tap < 9; ++tap) {
      for (int colour = 0; colour < 3; ++colour)
        by_colour.row((2 - colour) * 9 + tap).copyTo(stem_.row(3 * tap + colour));
    }
    const auto unit = [&](int inputs, int outputs) {
      const Filter pointwise = weights.take(outputs, inputs, 1);
      return Unit{pointwise, weights.take(outputs, 1, 3)};
    };
    for (std::size_t i = 1; i < widths.size(); ++i) units_.push_back(unit(widths[i - 1], widths[i]));
    // A level's four heads run side by side, as one unit.
    const auto append = [](Filter& all, const Filter& more) {
      if (all.empty()) return more.copyTo(all);
      cv::hconcat(all, more, all);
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
    const cv::Size padded(int(cv::alignSize(rgb.cols, coarsest_stride)), int(cv::alignSize(rgb.rows, coarsest_stride)));
    const bool is_for_gpu = gpu_ && gpu_->takes(padded);
    return non_max_suppression(is_for_gpu ? scan_on_gpu(rgb, padded, min_score) : scan_on_cpu(rgb, padded, min_score));
  }

  /// As `make_yunet_runner` takes them.
  [[nodiscard]] std::vector<YuNetFilter> filters() const {
    std::vector<YuNetFilter> all{{stem_[0], stem_.rows, stem_.cols}};
    const auto add = [&](const Unit& unit) {
      for (const Filter& filter : {unit.pointwise, unit.depthwise})
        all.push_back({filter[0], filter.rows, filter.cols});
    };
    for (std::size_t i = 0; i < units_.size(); ++i) {
      add(units_[i]);
      if (const std::size_t level = units_.size() - 1 - i; level < levels) add(heads_[level]);
    }
    return all;
  }

 private:
  [[nodiscard]] std::vector<Face> scan_on_cpu(const cv::Mat& rgb, cv::Size padded, float min_score) const {
    auto through = [unit = units_.begin()](int count, Rows rows) mutable {
      for (; count-- > 0; ++unit) rows = separable(std::move(rows), unit->pointwise, unit->depthwise, true);
      return rows;
    };
    Rows map = through(4, pooled(through(1, stem(rgb, padded, stem_))));
    std::array<Rows, levels> backbone;
    for (Rows& level : backbone) {
      map = stored(through(2, pooled(map)));
      level = map;
    }
    std::vector<Face> faces;
    for (int level = levels - 1; level >= 0; --level) {
      map = through(1, level == levels - 1 ? backbone[level] : merged(backbone[level], map));
      if (level > 0) map = stored(map);
      const Unit& heads = heads_[level];
      add_faces(separable(map, heads.pointwise, heads.depthwise, false), float(finest_stride << level), min_score,
                faces);
    }
    return faces;
  }

  [[nodiscard]] std::vector<Face> scan_on_gpu(const cv::Mat& rgb, cv::Size padded, float min_score) const {
    cv::Mat input = cv::Mat::zeros(padded, CV_8UC3);
    rgb.copyTo(input({{}, rgb.size()}));
    int places = 0;
    for (int level = 0; level < levels; ++level) places += (padded / (finest_stride << level)).area();
    const cv::Mat_<float> heads(places, heads_.front().pointwise.cols);
    gpu_->submit(input, heads).get();

    std::vector<Face> faces;
    int place = 0;
    for (int level = levels - 1; level >= 0; --level) {
      const int stride = finest_stride << level;
      const cv::Size size = padded / stride;
      const auto next_row = [&] { return heads[std::exchange(place, place + size.width)]; };
      add_faces({size, heads.cols, next_row}, float(stride), min_score, faces);
    }
    return faces;
  }

  Filter stem_;
  std::vector<Unit> units_;
  /// Finest first.
  std::array<Unit, levels> heads_;
  std::shared_ptr<YuNetQueue> gpu_;
};

}  // namespace

std::unique_ptr<Detector> load_yunet(const fs::path& file, std::shared_ptr<YuNetQueue> gpu) {
  Convolutions weights(read_blobs(file));
  auto detector = std::make_unique<YuNet>(weights, std::move(gpu));
  return weights.fit() ? std::move(detector) : nullptr;
}

std::shared_ptr<YuNetQueue> start_yunet_queue(const fs::path& file, const DeviceConfig& device) {
  Convolutions weights(read_blobs(file));
  return std::make_shared<YuNetQueue>(make_yunet_runner(YuNet(weights, nullptr).filters(), device));
}

}  // namespace swaflow::faces
