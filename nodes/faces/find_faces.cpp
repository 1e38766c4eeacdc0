#include <swaflow/nodes/faces/find_faces.hpp>

#include <swaflow/model/files/model_file.hpp>
#include <swaflow/model/runtime/device.hpp>
#include <swaflow/nodes/faces/face_finder.hpp>
#include <swaflow/nodes/faces/photo_preview.hpp>
#include <swaflow/nodes/metadata.hpp>
#include <swaflow/nodes/sources/video_clips.hpp>
#include <swaflow/nodes/transforms/prepare.hpp>

namespace swaflow {
namespace {

/// Declared by crop_faces, so that a photo is decoded as far as its crops need.
struct CropSide {
  int max_side;
};

std::optional<faces::DetectorFile> choose_detector(const std::string& choice, const Context& context) {
  if (choice == "none") return {};
  const auto* earlier = context.downstream().find<EarlierDetector>();
  // "yunet" once meant another file, and the same command must still resume.
  const bool resumes = earlier && earlier->name != "none" &&
                       (choice == "auto" || (choice == "yunet" && earlier->name.starts_with("YuNet")));
  if (!resumes) return faces::find_detector(choice);
  faces::DetectorFile detector = faces::find_recorded_detector(earlier->name);
  if (detector.is_cascade()) {
    context.warn(
        "This output was begun with OpenCV's cascade, so it is resumed with that. YuNet finds many more "
        "faces: to start again with it, add --overwrite.");
  }
  return detector;
}

/// Sends a face on, as a failure if its record says so. Gives its size in bytes.
template <class T>
std::size_t send(T face, Origin origin, Output& out) {
  const std::size_t bytes = face.bytes();
  if (face.record.status == "ok") {
    out.push(std::move(face), std::move(origin));
    return bytes;
  }
  Sample row;
  static_cast<Annotation&>(row) = face;
  out.fail({.value = Value::of(std::move(row)), .origin = std::move(origin)}, face.record.status, face.record.error);
  return bytes;
}

PhotoPreview preview_of(const faces::Photo& photo) {
  const double scale = std::min(1.0, double(PhotoPreview::max_side) / photo.longest_side());
  const cv::Size size(std::max(1, cvRound(photo.size().width * scale)),
                      std::max(1, cvRound(photo.size().height * scale)));
  return {photo.resample({photo.centre(), cv::Size2f(photo.size()), 0}, size), photo.size()};
}

/// find_faces, or without `crops` its first step.
class FindFacesNode : public Node {
 public:
  FindFacesNode(FindFaces options, bool crops) : options_(std::move(options)), crops_(crops) {}

  [[nodiscard]] Execution execution() const override { return {.parallel = true}; }

  void declare(TypeMap& upstream) override { upstream.add(ReadsPixels{takes_clips_, options_.max_megapixels}); }

  void open() override {
    // Without crops, each face holds its whole frame. And a node such as shuffle may hold more clips than there is room
    // for.
    *takes_clips_ = crops_ && context().input().in_source_order;
    Framing framing;
    int model_side = 0;
    if (options_.model || context().downstream().find<ModelChoice>()) {
      const ModelInfo model = read_model_info(model_for(context(), options_.model.value_or("")));
      framing = model.framing;
      model_side = model.input.source_size.value_or(model.input.size);
    }
    if (const auto sides = context().downstream().all<CropSide>(); !crops_ && !sides.empty()) {
      options_.max_side = std::ranges::max(sides, {}, &CropSide::max_side)->max_side;
    }
    std::optional<faces::DetectorFile> detector = choose_detector(options_.detector, context());
    const DeviceConfig device = choose_device(options_.device, "fp32", 1);
    if (detector) detector->use_device(device);
    finder_ = std::make_shared<FaceFinder>(options_, framing, model_side, detector);
    guard_.emplace(context());
    if (const auto* request = context().downstream().find<PreviewRequest>()) wants_preview_ = request->wants;
    const std::string name = detector ? detector->name() : "none";
    context().note(cat("Detector: ", name, detector ? "." : ", so each image is taken as one face."));
    if (detector && detector->gpu) context().note(cat("It scans large images on ", device.description, "."));
    metadata().set(FaceInfo{name, framing});
  }

  void accept(Item& item, Output& out) override try {
    const DecodeGuard::Loaded input = guard_->load(item);
    std::uint64_t part = 0;
    std::map<std::string, PhotoPreview> previews;
    finder_->detect(input.file, *guard_, [&](DetectedFace face) {
      if (face.photo && wants_preview_ && wants_preview_(face.name())) {
        if (!previews.contains(face.name())) previews = {{face.name(), preview_of(*face.photo)}};
        face.fields[preview_field] = previews.at(face.name());
      }
      Origin origin = item.origin.part(part++);
      if (!crops_) return send(std::move(face), std::move(origin), out);
      return send(finder_->crop(finder_->align(std::move(face)), options_.max_side), std::move(origin), out);
    });
  } catch (const Stopped&) {
    // The nodes after this one have stopped already, so a part of a file's faces is never taken for all.
    out.drop();
  }

 private:
  FindFaces options_;
  bool crops_;
  std::shared_ptr<std::atomic<bool>> takes_clips_ = ReadsPixels().takes_clips;
  std::shared_ptr<FaceFinder> finder_;
  std::optional<DecodeGuard> guard_;
  std::function<bool(const std::string&)> wants_preview_;
};

FaceFinder& finder_of(const DetectedFace& face) {
  if (!face.finder) throw UsageError("the face does not come from detect_faces.");
  return *face.finder;
}

class CropFacesNode : public Node {
 public:
  explicit CropFacesNode(int max_side) : max_side_(max_side) {}

  [[nodiscard]] Execution execution() const override { return {.parallel = true}; }
  void declare(TypeMap& upstream) override { upstream.add(CropSide{max_side_}); }
  void accept(Item& item, Output& out) override {
    const auto& face = item.value.as<DetectedFace>();
    send(finder_of(face).crop(face, max_side_), item.origin, out);
  }

 private:
  int max_side_;
};

/// The parameters of find_faces and detect_faces, but for the limit on pixels.
template <class Step>
Schema<Step> with_detection(Schema<Step> schema) {
  return schema
      .param("detector", &Step::detector,
             "yunet, cascade, a file, or auto: yunet, or the one that a resumed run began with. none takes each "
             "image as one face.",
             {.adjustable = true})
      .param("model", &Step::model,
             "Frame the faces as this model was trained. By default that of the infer node after it, or else as "
             "FERPlus does.",
             {.adjustable = true})
      .param("min_score", &Step::min_score, "The lowest score of the detector for a face.", {.min = 0.5, .max = 1})
      .param("min_size", &Step::min_size, "A face whose box is less high, in pixels, is too_small.", {.min = 0})
      .param("search_side", &Step::search_side,
             "The longest side at which the detector sees a photo. Raise it for smaller faces.",
             {.min = 160, .max = 4096})
      .param("turns", &Step::turns, "Also find faces that lie on their sides or upside down.")
      .param("at_least", &Step::at_least,
             "A side that is enough for a crop, so that large JPEGs decode smaller. A model may raise it.", {.min = 16})
      .param("device", &Step::device, "Where YuNet scans large images: cpu, cuda, cuda:N or auto.",
             {.adjustable = true});
}

template <class Step>
Schema<Step> with_max_side(Schema<Step> schema) {
  return schema.param("max_side", &Step::max_side, "A larger crop is shrunk to this. A model may raise it.",
                      {.min = 16, .max = 4096});
}

}  // namespace

Schema<FindFaces> FindFaces::schema() {
  const Schema<FindFaces> schema(
      "find_faces",
      "Decodes each image, no larger than it must, and gives an aligned crop of each face: detect_faces, align_faces "
      "and crop_faces in one. An image without a face gets the status no_face. A face from a shard, or one whose box "
      "is given, is not searched for.");
  return with_max_side(with_detection(schema))
      .param("max_megapixels", &FindFaces::max_megapixels, "A larger image is too_large.", {.min = 1});
}
std::unique_ptr<Node> FindFaces::make() const { return std::make_unique<FindFacesNode>(*this, true); }

Schema<DetectFaces> DetectFaces::schema() {
  const Schema<DetectFaces> schema("detect_faces",
                                   "Decodes each image, no larger than it must, and gives each face's box, score, "
                                   "rotation and landmarks. An image without a face gets the status no_face.");
  return with_detection(schema).param("max_megapixels", &DetectFaces::max_megapixels, "A larger image is too_large.",
                                      {.min = 1});
}
std::unique_ptr<Node> DetectFaces::make() const {
  FindFaces options{detector, model, min_score, min_size, search_side, turns, at_least};
  options.max_megapixels = max_megapixels;
  options.device = device;
  return std::make_unique<FindFacesNode>(std::move(options), false);
}

Schema<AlignFaces> AlignFaces::schema() {
  return Schema<AlignFaces>("align_faces", "Finds the angle at which each face's eyes are level.").one_to_one();
}
DetectedFace AlignFaces::operator()(DetectedFace face) const {
  FaceFinder& finder = finder_of(face);
  return finder.align(std::move(face));
}

Schema<CropFaces> CropFaces::schema() {
  return with_max_side(Schema<CropFaces>(
      "crop_faces", "Crops each face upright, framed as the model was trained, with its box and landmarks."));
}
std::unique_ptr<Node> CropFaces::make() const { return std::make_unique<CropFacesNode>(max_side); }

}  // namespace swaflow
