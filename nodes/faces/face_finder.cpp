#include <swaflow/nodes/faces/face_finder.hpp>

#include <unistd.h>

#include <opencv2/core.hpp>

#include <swaflow/datasets/codecs/region_decoder.hpp>
#include <swaflow/datasets/storage/path_text.hpp>
#include <swaflow/nodes/faces/frame_appearance.hpp>
#include <swaflow/nodes/sources/shard_reader.hpp>
#include <swaflow/nodes/sources/video_clips.hpp>
#include <swaflow/nodes/transforms/geometry.hpp>

namespace swaflow {
namespace {

using faces::Face;
using faces::Photo;

constexpr const char* crop_field = "crop";
/// The detector's own memory, for each pixel of its input.
constexpr std::uint64_t detector_bytes_per_pixel = 40;

Photo::View view_of(const Image& image) { return {image.pixels, image.covers.tl(), image.reduction()}; }

DetectedFace failed(Annotation annotation, std::string status, std::string error = {}) {
  annotation.record.status = std::move(status);
  annotation.record.error = std::move(error);
  return {std::move(annotation)};
}

DetectedFace whole_image(Annotation page, const Image& image, int rotation) {
  page.record.box = {{}, cv::Size2f(image.size)};
  page.record.rotation = rotation;
  return {std::move(page), {}, nullptr, image.pixels};
}

/// In whole pixels, inside the photo, and with the face's tilt left out.
cv::Rect2f box_of(const Face& face, cv::Size photo) {
  const cv::Point2f half = cv::Point2f(faces::rotated(face.box.size, face.rotation)) / 2;
  const cv::Rect box(cv::Point(face.box.center - half), cv::Point(face.box.center + half));
  return box & cv::Rect({}, photo);
}

cv::Mat rotated(const cv::Mat& pixels, int rotation) {
  const int quarters = (rotation / 90 % 4 + 4) % 4;
  if (quarters == 0) return pixels;
  cv::Mat upright;
  cv::rotate(pixels, upright, cv::ROTATE_90_CLOCKWISE + quarters - 1);
  return upright;
}

/// The sample shows what lies in `frame`.
void annotate(Sample& sample, const Face& face, const cv::RotatedRect& frame) {
  if (face.box.size.empty()) return;
  const auto place = [&](cv::Point2f point) { return faces::to_frame(frame, sample.size(), point); };
  const cv::Point2f half = cv::Point2f(face.box.size) * (float(sample.size().width) / frame.size.width / 2);
  const cv::Point2f centre = place(face.box.center);
  sample.boxes = {cv::Rect2f(centre - half, centre + half) & cv::Rect2f({}, cv::Size2f(sample.size()))};
  if (face.landmarks) std::ranges::transform(*face.landmarks, std::back_inserter(sample.landmarks), place);
}

}  // namespace

cv::Mat crop_of(const Sample& sample) {
  return sample.fields.contains(crop_field) ? sample.field<cv::Mat>(crop_field) : sample.pixels();
}

FaceFinder::FaceFinder(FindFaces options, Framing framing, int model_side, std::optional<faces::DetectorFile> detector)
    : options_(std::move(options)), framing_(framing), model_side_(model_side), detector_(std::move(detector)) {
  options_.at_least = std::max(options_.at_least, model_side);
  options_.max_side = std::max(options_.max_side, model_side);
  if (detector_) idle_.push_back(detector_->load());
}

FaceFinder::DetectorLease FaceFinder::lease_detector() {
  if (!detector_) return {};
  const std::lock_guard lock(mutex_);
  if (idle_.empty()) return {detector_->load().release(), {this}};
  DetectorLease lease(idle_.back().release(), {this});
  idle_.pop_back();
  return lease;
}

void FaceFinder::ReturnDetector::operator()(faces::Detector* detector) const {
  const std::lock_guard lock(owner->mutex_);
  owner->idle_.emplace_back(detector);
}

/// Someone who gave a box wants that face, whatever its size.
bool FaceFinder::is_too_small(const DetectedFace& detected) const {
  return !detected.box_is_given && detected.face.box.size.height < float(options_.min_size);
}

void FaceFinder::detect(const ImageFile& file, DecodeGuard& guard, const Emit& emit) {
  const auto emit_ours = [&](DetectedFace detected) {
    detected.finder = shared_from_this();
    return emit(std::move(detected));
  };
  if (file.fields.contains(clip_field)) {
    const PendingClip pending = std::move(*file.field<std::shared_ptr<PendingClip>>(clip_field));
    return detect_clip(file, *pending.clip, guard, emit_ours);
  }
  if (file.pixels.empty()) return detect_pages(file, guard, emit_ours);
  for (DetectedFace& detected : file.is_face ? Detections{from_shard(file)} : detect_pixels(file, nullptr)) {
    emit_ours(std::move(detected));
  }
}

FaceFinder::Detections FaceFinder::detect_pixels(const ImageFile& file, faces::Follower* follower) {
  const cv::Mat pixels = LazyImage(file.pixels).pixels();
  const cv::Rect whole({}, pixels.size());
  Detections found = detect_image(file, {pixels, whole.size(), whole}, {}, false, lease_detector().get(), follower);
  if (!split_frame(file.name()).time || pixels.channels() != 3) return found;
  const auto frame = faces::Appearance::of(pixels, whole);
  for (DetectedFace& detected : found) {
    detected.fields[appearance_field] = FrameAppearance{frame, faces::Appearance::of(pixels, detected.record.box)};
  }
  return found;
}

void FaceFinder::detect_clip(const ImageFile& file, const VideoClip& clip, DecodeGuard& guard, const Emit& emit) {
  faces::Follower follower;
  Milliseconds time = clip.start;
  const pid_t process = ::getpid();
  const auto detect_frame = [&](VideoFrame decoded) {
    guard.require_running();
    // A trial in a child process only decodes, since the rest takes locks that another thread may have held.
    if (::getpid() != process) return;
    time = decoded.time;
    ImageFile frame = image_file_of(file.name(), std::move(decoded));
    frame.fields = file.fields;
    frame.fields.erase(clip_field);
    for (DetectedFace& detected : frame.pixels.empty() ? Detections{{frame}} : detect_pixels(frame, &follower)) {
      emit(std::move(detected));
    }
  };
  try {
    guard.run(
        frame_name(file.name(), clip.start), [&] { return clip.decoding_bytes; }, [&] { clip.decode(detect_frame); });
  } catch (const BadItem& bad) {
    emit({image_file_of(file.name(), {time, {}, bad.status(), bad.what()})});
  }
}

DetectedFace FaceFinder::from_shard(const ImageFile& file) const {
  DetectedFace detected{file, {}, nullptr, file.pixels};
  const cv::Size2f size = file.pixels.size();
  const Framing stored = file.fields.contains(framing_field) ? file.field<Framing>(framing_field) : framing_;
  if (file.record.box.empty()) {
    detected.record.box = {{}, size};
  } else if (stored != framing_) {
    const Face face = faces::face_in({cv::Point2f(size) / 2, size, 0}, stored);
    detected.pixels = Photo(file.pixels).crop(faces::frame_of(face, framing_), options_.max_side);
  }
  return detected;
}

void FaceFinder::detect_pages(const ImageFile& file, DecodeGuard& guard, const Emit& emit) {
  // A label or a box is about one page. Without them, the file stands for all of its pages.
  const bool all_pages = file.page == 0 && file.record.label < 0 && file.record.box.empty();
  const bool searches = detector_ || !file.record.box.empty();
  const auto search_side = std::uint64_t(options_.search_side);
  // The detector loses little on an image that is enlarged by a quarter.
  const int first_side = searches ? std::max(options_.max_side, options_.search_side * 4 / 5) : options_.max_side;
  std::vector<std::uint64_t> offsets{0};
  std::uint64_t result_bytes = 0;
  for (std::size_t index = 0; index < offsets.size(); ++index) {
    Annotation page = file;
    page.record.name = page_name(file.name(), int(index));
    page.is_face = false;
    const auto part = [&](int at_least, cv::Rect region = {}) {
      return DecodeOptions{options_.max_megapixels * 1'000'000ULL, file.page, at_least, region, offsets[index]};
    };
    const auto measure = [&] {
      if (all_pages && index == 0) offsets = page_offsets(file.content);
      if (!searches) return read_header(file.content, part(first_side)).memory;
      return read_header(file.content, part(0)).memory + detector_bytes_per_pixel * search_side * search_side;
    };
    MemoryBudget::Reservation room;
    Detections found;
    try {
      guard.require_room_for_results(result_bytes);
      const DetectorLease detector = lease_detector();
      room = guard.run(page.name(), measure, [&] {
        RegionDecoder decoder(file.content);
        const Image image = searches ? decoder.decode(part(first_side)) : decode(file.content, part(first_side));
        const auto decode_part = [&](cv::Rect region, int at_least) {
          return view_of(decoder.decode(part(at_least, region)));
        };
        found = detect_image(page, image, decode_part, decoder.has_random_access(), detector.get());
      });
    } catch (const BadItem& bad) {
      found = {failed(page, bad.status(), bad.what())};
    }
    for (DetectedFace& detected : found) result_bytes += emit(std::move(detected));
  }
}

FaceFinder::Detections FaceFinder::detect_image(const Annotation& page, const Image& image, Photo::Decode decode,
                                                bool random_access, faces::Detector* detector,
                                                faces::Follower* follower) const {
  const Record& given = page.record;
  const cv::Rect2f whole({}, cv::Size2f(image.size));
  if (given.box.empty() ? !detector : given.box == whole) return {whole_image(page, image, given.rotation)};

  Photo photo(image.size, view_of(image), std::move(decode), random_access);
  if (!given.box.empty()) {
    if ((given.box & whole).empty()) throw BadItem("unreadable", "The box lies outside the image.");
    const cv::Point2f centre = (given.box.tl() + given.box.br()) / 2;
    const cv::Size2f size = faces::rotated(given.box.size(), given.rotation);
    const Face face{{centre, size, -float(given.rotation)}, given.score, given.rotation};
    const auto seen = detector ? faces::redetect(*detector, photo, face) : std::nullopt;
    return describe(page, std::move(photo), {seen.value_or(face)}, detector);
  }

  const faces::SearchOptions search{float(options_.min_score), options_.search_side, options_.turns, framing_,
                                    crop_side()};
  faces::Found found = follower ? follower->find(*detector, photo, *split_frame(page.name()).time, search)
                                : faces::search(*detector, photo, search);
  if (found.faces.empty()) return {failed(page, "no_face")};
  if (!found.is_crop) return describe(page, std::move(photo), std::move(found.faces), detector);
  DetectedFace detected = whole_image(page, image, found.faces.front().rotation);
  detected.face = found.faces.front();
  detected.record.score = detected.face.score;
  return {photo.longest_side() < options_.min_size ? failed(detected, "too_small") : detected};
}

FaceFinder::Detections FaceFinder::describe(const Annotation& page, Photo photo, std::vector<Face> found,
                                            faces::Detector* detector) const {
  for (Face* face : faces::require_detail_for(photo, found, framing_, crop_side())) {
    const auto seen = detector ? faces::redetect(*detector, photo, *face) : std::nullopt;
    if (seen) *face = {seen->box, face->score, face->rotation, seen->landmarks};
  }
  photo.end_decoding();
  const auto shared = std::make_shared<const Photo>(std::move(photo));
  const auto largest = std::ranges::max_element(found, {}, [](const Face& face) { return face.box.size.height; });
  Detections detections;
  for (const Face& face : found) {
    DetectedFace detected{page, face, shared, {}, !page.record.box.empty(), found.size()};
    Record& record = detected.record;
    if (!detected.box_is_given) {
      record.face = static_cast<int>(detections.size());
      record.box = box_of(face, shared->size());
      record.score = face.score;
      record.rotation = face.rotation;
    }
    // A photo's label is its subject's, and says nothing of the people behind.
    if (&face != &*largest) {
      record.label = -1;
      record.votes.clear();
    }
    detections.push_back(is_too_small(detected) ? failed(detected, "too_small") : std::move(detected));
  }
  return detections;
}

DetectedFace FaceFinder::align(DetectedFace detected) {
  if (detector_ && detected.photo) detected.face = faces::aligned(*lease_detector(), *detected.photo, detected.face);
  return detected;
}

Sample FaceFinder::crop(const DetectedFace& detected, int max_side) const {
  max_side = std::max(max_side, model_side_);
  Sample sample;
  static_cast<Annotation&>(sample) = detected;
  Record& record = sample.record;
  if (detected.photo && !detected.box_is_given) record.box = box_of(detected.face, detected.photo->size());
  if (detected.photo && is_too_small(detected)) record.status = "too_small";
  if (record.status != "ok") return sample;

  if (detected.photo) {
    const cv::RotatedRect frame = faces::frame_of(detected.face, framing_);
    sample.set_pixels(detected.photo->crop(frame, max_side));
    annotate(sample, detected.face, frame);
  } else if (detected.is_face) {
    sample.set_pixels(detected.pixels);
  } else {
    sample.set_pixels(rotated(LimitSize{max_side}(Sample(detected.pixels)).pixels(), record.rotation));
    const cv::Size2f size = record.box.size();
    annotate(sample, detected.face,
             {cv::Point2f(size) / 2, faces::rotated(size, record.rotation), -float(record.rotation)});
  }
  sample.is_face = true;
  record.hash = hash_pixels(sample.pixels());
  sample.fields[crop_field] = sample.pixels();
  return sample;
}

}  // namespace swaflow
