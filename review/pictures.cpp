#include <swaflow/review/pictures.hpp>

#include <deque>
#include <thread>

#include <opencv2/imgcodecs.hpp>
#include <opencv2/imgproc.hpp>

#include <swaflow/datasets/codecs/decode.hpp>
#include <swaflow/datasets/labels/rows.hpp>
#include <swaflow/datasets/layouts/video_frames.hpp>
#include <swaflow/datasets/storage/walker.hpp>
#include <swaflow/nodes/faces/find_faces.hpp>
#include <swaflow/pipeline/service.hpp>
#include <swaflow/review/archive_reader.hpp>

namespace swaflow::review {
namespace {

constexpr int thumbnail_side = 256, photo_side = 2048;
/// A JPEG is decoded at a half, a quarter or an eighth where that leaves this much of the side that is wanted.
constexpr double enough_of_side = 0.7;
constexpr int jpeg_quality = 90;
constexpr std::size_t thumbnail_cache_bytes = 16 << 20, member_cache_bytes = 48 << 20;
constexpr std::size_t most_expected = 500;
/// Bounds the memory of photos that wait to be decoded.
constexpr std::size_t most_waiting = 4;

/// Drops the oldest entries when it is full. Safe from any thread.
class Cache {
 public:
  explicit Cache(std::size_t capacity) : capacity_(capacity) {}

  std::optional<std::string> find(const std::string& key) {
    const std::lock_guard lock(mutex_);
    const auto found = values_.find(key);
    return found == values_.end() ? std::nullopt : std::optional(found->second);
  }

  void add(const std::string& key, const std::string& value) {
    const std::lock_guard lock(mutex_);
    if (!values_.emplace(key, value).second) return;
    keys_.push_back(key);
    bytes_ += value.size();
    for (; bytes_ > capacity_; keys_.pop_front()) bytes_ -= values_.extract(keys_.front()).mapped().size();
  }

 private:
  std::size_t capacity_;
  std::mutex mutex_;
  std::size_t bytes_ = 0;
  std::deque<std::string> keys_;
  std::unordered_map<std::string, std::string> values_;
};

std::string encode(const cv::Mat& pixels, int max_side) {
  const double scale = std::min(1.0, double(max_side) / std::max(pixels.cols, pixels.rows));
  const auto scaled = [&](int side) { return std::max(1, cvRound(side * scale)); };
  cv::Mat small;
  cv::resize(pixels, small, {scaled(pixels.cols), scaled(pixels.rows)}, 0, 0, cv::INTER_AREA);
  if (small.channels() == 3) cv::cvtColor(small, small, cv::COLOR_RGB2BGR);
  std::vector<unsigned char> jpeg;
  cv::imencode(".jpg", small, jpeg, {cv::IMWRITE_JPEG_QUALITY, jpeg_quality});
  return {jpeg.begin(), jpeg.end()};
}

std::string key_of_face(const FaceSource& face) {
  const cv::Rect2f& box = face.box;
  return cat(face.photo, ' ', box.x, ' ', box.y, ' ', box.width, ' ', box.height, ' ', face.rotation);
}

PhotoFile file_of(const FaceSource& face) {
  if (face.photo.empty()) throw BadItem("unreadable", "This file could not be read when it was labelled.");
  if (const auto file = locate_photo(face.photo)) return *file;
  throw BadItem("unreadable", "The photo is missing.");
}

}  // namespace

struct Pictures::State {
  Service<ImageFile, Sample> cropper{[](const Flow<ImageFile>& files) { return files | FindFaces{}; }};
  Cache thumbnails{thumbnail_cache_bytes}, members{member_cache_bytes};
  /// One whole photo is decoded at a time, and one archive is read at a time.
  std::mutex decoding, reading;
  std::mutex expecting;
  std::deque<FaceSource> expected;
  std::mutex seeking;
  FrameReader frames{int(std::thread::hardware_concurrency())};

  cv::Mat frame_of(const PhotoFile& file) {
    const std::lock_guard lock(seeking);
    return frames.read(file.file, file.member, *file.time);
  }

  Picture shrink(const std::string& bytes, int page, int side) {
    const std::lock_guard lock(decoding);
    const Image image = decode(bytes, {.page = page, .at_least = int(side * enough_of_side)});
    return {encode(image.pixels, side), image.size};
  }

  /// The face is cut in the background.
  std::future<std::string> start(const FaceSource& face, int page, std::string bytes) {
    if (face.box.empty()) {
      return std::async(std::launch::deferred,
                        [this, page, bytes = std::move(bytes)] { return shrink(bytes, page, thumbnail_side).jpeg; });
    }
    return start_crop(face, {.content = std::move(bytes), .page = page});
  }

  std::future<std::string> start_crop(const FaceSource& face, ImageFile file) {
    file.record = {.name = face.photo, .box = face.box, .rotation = face.rotation};
    return std::async(std::launch::deferred, [pending = cropper.submit(std::move(file))]() mutable {
      const Answer<Sample> answer = pending.get();
      if (answer.items.empty()) throw BadItem("unreadable", answer.failures.at(0).message);
      return encode(answer.items.front().pixels(), thumbnail_side);
    });
  }

  /// Takes the expected faces of this archive off the list, and gives them by member.
  std::multimap<std::string, std::pair<FaceSource, int>> take_expected(const fs::path& archive) {
    std::multimap<std::string, std::pair<FaceSource, int>> faces;
    const std::lock_guard lock(expecting);
    std::erase_if(expected, [&](const FaceSource& face) {
      if (!face.photo.native().starts_with(archive.native() + '/')) return false;
      const auto file = locate_photo(face.photo);
      if (file && !thumbnails.find(key_of_face(face))) faces.emplace(file->member, std::pair(face, file->page));
      return true;
    });
    return faces;
  }

  /// Reads one member, and caches the thumbnails of the archive's expected faces on the way. Hold `reading`.
  std::string read_member(const PhotoFile& file) {
    if (auto bytes = members.find(cat(file.file, '/', file.member))) return std::move(*bytes);
    const auto faces = take_expected(file.file);
    std::set<std::string> wanted{file.member};
    for (const auto& [member, face] : faces) wanted.insert(member);
    std::deque<std::pair<std::string, std::future<std::string>>> waiting;
    const auto finish_until = [&](std::size_t left) {
      for (; waiting.size() > left; waiting.pop_front()) try {
          thumbnails.add(waiting.front().first, waiting.front().second.get());
        } catch (const BadItem&) {
          continue;  // It fails again, with its cause, when it is asked for.
        }
    };
    std::optional<std::string> found;
    read_members(file.file, std::move(wanted), [&](const std::string& member, std::string bytes) {
      members.add(cat(file.file, '/', member), bytes);
      for (auto [face, end] = faces.equal_range(member); face != end; ++face) {
        const auto& [source, page] = face->second;
        waiting.emplace_back(key_of_face(source), start(source, page, bytes));
        finish_until(most_waiting);
      }
      if (member == file.member) found = std::move(bytes);
    });
    finish_until(0);
    if (!found) throw BadItem("unreadable", "The photo cannot be read from its archive.");
    return std::move(*found);
  }
};

FaceSource FaceSource::of(const Review& review, FaceId id) {
  const FaceTable& table = review.table();
  const ReviewedFace face = review.face(id);
  FaceSource source{.box = face.box, .rotation = face.rotation, .row = face.row.row};
  // A file that failed may be one that crashes its decoder.
  const bool has_failed = face.box.empty() && is_failure(table.statuses[face.row.status]);
  if (!has_failed && table.has_photo(face.row)) source.photo = table.paths.path(table.photos[face.row.photo]);
  if (face.row.is_stored() && (source.photo.empty() || face.box == face.row.box))
    source.shards = table.stores[face.row.store].shards;
  return source;
}

Pictures::Pictures() : state_(std::make_unique<State>()) {}
Pictures::~Pictures() = default;

void Pictures::expect(std::vector<FaceSource> faces) {
  const std::lock_guard lock(state_->expecting);
  for (FaceSource& face : faces) {
    if (!face.shards && !split_frame(face.photo.native()).time) state_->expected.push_back(std::move(face));
  }
  while (state_->expected.size() > most_expected) state_->expected.pop_front();
}

std::string Pictures::thumbnail(const FaceSource& face) {
  if (face.shards) return encode(face.shards->pixels(face.row), thumbnail_side);
  const PhotoFile file = file_of(face);
  if (file.time && face.box.empty()) return encode(state_->frame_of(file), thumbnail_side);
  if (file.time) return state_->start_crop(face, {.pixels = state_->frame_of(file)}).get();
  if (file.member.empty()) return state_->start(face, file.page, read_image_file(file.file)).get();

  const std::string key = key_of_face(face);
  if (auto jpeg = state_->thumbnails.find(key)) return std::move(*jpeg);
  const std::lock_guard lock(state_->reading);
  // The pass that held the lock may have cut it.
  if (auto jpeg = state_->thumbnails.find(key)) return std::move(*jpeg);
  return state_->start(face, file.page, state_->read_member(file)).get();
}

Picture Pictures::photo(const FaceSource& face) {
  if (face.photo.empty() && face.shards) {
    const cv::Mat pixels = face.shards->pixels(face.row);
    return {encode(pixels, photo_side), pixels.size()};
  }
  const PhotoFile file = file_of(face);
  if (file.time) {
    const cv::Mat frame = state_->frame_of(file);
    return {encode(frame, photo_side), frame.size()};
  }
  if (file.member.empty()) return state_->shrink(read_image_file(file.file), file.page, photo_side);
  const std::lock_guard lock(state_->reading);
  return state_->shrink(state_->read_member(file), file.page, photo_side);
}

}  // namespace swaflow::review
