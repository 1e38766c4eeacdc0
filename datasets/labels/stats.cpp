#include <swaflow/datasets/labels/stats.hpp>

#include <ranges>

#include <swaflow/core/random.hpp>
#include <swaflow/datasets/storage/path_text.hpp>

namespace swaflow {
namespace {

// How much the report shows.
constexpr std::size_t gallery_faces = 24, faces_in_all_galleries = 480, least_certain_faces = 48;
constexpr std::size_t sample_photos = 6, boxes_in_photo = 300;
constexpr std::size_t failed_files = 500, faceless_files = 100;
constexpr std::size_t failures_printed = 5;

/// An archive may give a member any name at all.
std::string shown(const std::string& bytes) {
  constexpr std::size_t most = 400;
  return bytes.size() > most ? "..." + escape_bytes(bytes.substr(bytes.size() - most)) : escape_bytes(bytes);
}

std::string counted(std::uint64_t count, const char* noun) { return cat(count, " ", noun, count == 1 ? "" : "s"); }

std::string cause_in(const Json& failure) {
  return cat(failure.at("path").get<std::string>(), ": ", failure.at("error").get<std::string>());
}

}  // namespace

void LabelStats::TopK::offer(double rank, const Json& summary) {
  if (!admits(rank)) return;
  rows.emplace(rank, summary);
  if (rows.size() > most) rows.erase(std::prev(rows.end()));
}

Json LabelStats::TopK::list() const {
  Json all = Json::array();
  for (const auto& [rank, summary] : rows) all.push_back(summary);
  return all;
}

LabelStats::LabelStats(const std::vector<std::string>& classes)
    : least_certain_{least_certain_faces}, failed_{failed_files}, faceless_{faceless_files} {
  for (const std::string& name : classes) {
    classes_.push_back({name, {std::clamp<std::size_t>(faces_in_all_galleries / classes.size(), 1, gallery_faces)}});
  }
}

std::uint32_t LabelStats::photo_key(const std::string& name) { return static_cast<std::uint32_t>(hash_text(name)); }

std::uint32_t LabelStats::photo_key_limit() const {
  return photos_.size() < sample_photos ? std::numeric_limits<std::uint32_t>::max() : photos_.rbegin()->first;
}

Json LabelStats::box_in_photo(const LabelRow& row) const {
  const std::uint32_t key = photo_key(row.record.name);
  if (!row.photo || key > photo_key_limit()) return {};
  const auto photo = photos_.find(key);
  if (photo != photos_.end() && photo->second.at("boxes").size() >= boxes_in_photo) return {};
  const cv::Rect2d box = row.record.box;
  const cv::Size size = row.photo_size;
  Json shown_box{{"key", key},
                 {"x", box.x / size.width},
                 {"y", box.y / size.height},
                 {"width", box.width / size.width},
                 {"height", box.height / size.height}};
  if (photo == photos_.end()) shown_box["photo"] = row.photo();
  return shown_box;
}

void LabelStats::add_box(const Json& summary) {
  Json box = summary.at("box");
  const std::uint32_t key = box.at("key");
  if (box.contains("photo") && !photos_.contains(key)) {
    photos_[key] = {{"path", summary.at("path")}, {"image", box.at("photo")}, {"boxes", Json::array()}};
    if (photos_.size() > sample_photos) photos_.erase(std::prev(photos_.end()));
  }
  box.erase("photo");
  box["label"] = summary.value("label", "");
  if (photos_.contains(key)) photos_[key]["boxes"].push_back(std::move(box));
}

// That of a frame's row is a pair: the summary that it would have in an image, and what its timeline needs.
Json LabelStats::summarize(const LabelRow& row) const {
  const FrameName frame = split_frame(row.record.name);
  Json summary = summarize_as_image(row, frame.time.has_value());
  if (!frame.time) return summary;
  return Json::array({std::move(summary), timelines_.summarize(row, frame, shown(std::string(frame.file)))});
}

// A summary is an object if the report may show its row. Otherwise it is only the class's number, or the status.
Json LabelStats::summarize_as_image(const LabelRow& row, bool is_frame) const {
  const Record& record = row.record;
  const Json box = box_in_photo(row);
  const auto with_box = [&](Json summary) {
    if (!box.is_null()) summary["box"] = box;
    return summary;
  };
  if (record.status != "ok") {
    const bool listed =
        is_failure(record.status) ? failed_.admits(0) : record.status == "no_face" && !is_frame && faceless_.admits(0);
    if (!listed && box.is_null()) return record.status;
    const std::string path(box.is_null() ? split_frame(record.name).file : record.name);
    return with_box({{"status", record.status}, {"path", shown(path)}, {"error", shown(record.error)}});
  }
  const Class& of_class = classes_.at(row.label());
  const double confidence = row.probabilities.at(row.label());
  // A gallery is a random sample, so that it shows the mistakes at their true rate.
  const auto random_key = static_cast<std::uint32_t>(scramble(hash_text(record.name) + record.face));
  const bool is_shown = of_class.gallery.admits(random_key) || least_certain_.admits(confidence) || !box.is_null();
  if (!row.thumbnail || !is_shown) return row.label();
  return with_box({{"class", row.label()},
                   {"label", of_class.name},
                   {"confidence", confidence},
                   {"lot", random_key},
                   {"face", record.face},
                   {"path", shown(record.name)},
                   {"image", row.thumbnail()}});
}

const std::string& LabelStats::status_in(const Json& summary) {
  static const std::string ok = "ok";
  if (summary.is_array()) return status_in(summary.at(0));
  if (summary.is_string()) return summary.get_ref<const std::string&>();
  return summary.contains("status") ? summary.at("status").get_ref<const std::string&>() : ok;
}

void LabelStats::add_frame_row(const Json& summary) {
  const Json& as_image = summary.at(0);
  const std::string& status = status_in(as_image);
  if (is_failure(status)) {
    const bool is_first = timelines_.add_failure(summary.at(1));
    repeated_failures_ += is_first ? 0 : 1;
    return add_row(is_first ? as_image : Json(status));
  }
  add_row(as_image);
  faceless_frames_ += status == "no_face" ? 1 : 0;
  int label = -1;
  if (status == "ok") label = as_image.is_number() ? as_image : as_image.at("class");
  timelines_.add_row(summary.at(1), label);
}

void LabelStats::add_row(const Json& summary) {
  if (summary.is_array()) return add_frame_row(summary);
  const std::string& status = status_in(summary);
  ++statuses_[status];
  if (summary.contains("box")) add_box(summary);
  if (status != "ok") {
    TopK& files = is_failure(status) ? failed_ : faceless_;
    if (summary.is_object() && (is_failure(status) || status == "no_face")) files.offer(0, summary);
    return;
  }
  Class& of_class = classes_.at(summary.is_number() ? summary : summary.at("class"));
  ++of_class.count;
  if (summary.is_number()) {
    lacks_pictures_ |= least_certain_.rows.size() < least_certain_.most;
    return;
  }
  of_class.gallery.offer(summary.at("lot"), summary);
  least_certain_.offer(summary.at("confidence"), summary);
}

void LabelStats::count_image(const Json& summaries) {
  if (std::ranges::none_of(summaries, &Json::is_array)) ++images_;
}

void LabelStats::add_image(const Json& summaries) {
  count_image(summaries);
  for (const Json& summary : summaries) add_row(summary);
}

std::uint64_t LabelStats::count_of(const char* status) const {
  return statuses_.contains(status) ? statuses_.at(status) : 0;
}

std::uint64_t LabelStats::failures() const {
  std::uint64_t total = 0;
  for (const auto& [status, count] : statuses_) total += is_failure(status) ? count : 0;
  return total - repeated_failures_;
}

void LabelStats::require_readable() const {
  if (statuses_.empty()) throw no_images_found();
  if (!std::ranges::all_of(statuses_ | std::views::keys, is_failure)) return;
  throw Error("no image could be read. ", failed_.rows.empty() ? "" : cause_in(failed_.rows.begin()->second));
}

std::string LabelStats::describe_inputs() const {
  if (timelines_.videos() == 0) return counted(images_, "image");
  return cat(images_ > 0 ? counted(images_, "image") + " and " : "", counted(timelines_.videos(), "video"));
}

std::string LabelStats::describe_faces() const {
  std::string text = cat(counted(count_of("ok"), "face"), " labelled in ", describe_inputs(), ".");
  const std::uint64_t faceless = count_of("no_face") - faceless_frames_;
  if (faceless > 0) text += cat(" No face in ", counted(faceless, "image"), ".");
  if (timelines_.frames() > 0) {
    text += cat(" Video: ", counted(timelines_.tracks(), "track"), " in ", counted(timelines_.frames(), "frame"), ".");
  }
  if (count_of("too_small") > 0) text += cat(" Too small to label: ", counted(count_of("too_small"), "face"), ".");
  return text;
}

std::string LabelStats::describe_failures() const {
  if (failures() == 0) return {};
  std::string text = cat(counted(failures(), "file"), " could not be read:");
  for (const Json& failure : failed_.rows | std::views::values | std::views::take(failures_printed)) {
    text += "\n  " + cause_in(failure);
  }
  const std::size_t printed = std::min(failed_.rows.size(), failures_printed);
  if (failures() > printed) text += cat("\n  ...and ", failures() - printed, " more; see the column 'error'.");
  return text;
}

Json LabelStats::page() const {
  const std::uint64_t faces = count_of("ok");
  Json page{{"faces", faces},
            {"images", images_},
            {"inputs", describe_inputs()},
            {"videos", timelines_.videos()},
            {"frames", timelines_.frames()},
            {"faceless_frames", faceless_frames_},
            {"tracks", timelines_.tracks()},
            {"timelines", timelines_.page()},
            {"lacks_pictures", lacks_pictures_},
            {"classes", Json::array()},
            {"too_small", count_of("too_small")},
            {"filtered", count_of("filtered")},
            {"photos", Json::array()},
            {"doubtful", least_certain_.list()},
            {"failed", failed_.list()},
            {"failed_count", failures()},
            {"faceless", faceless_.list()},
            {"faceless_count", count_of("no_face") - faceless_frames_}};
  for (const auto& [name, gallery, count] : classes_) {
    const double fraction = double(count) / double(std::max<std::uint64_t>(faces, 1));
    page["classes"].push_back({{"name", name}, {"count", count}, {"fraction", fraction}, {"gallery", gallery.list()}});
  }
  for (const auto& [key, photo] : photos_) page["photos"].push_back(photo);
  return page;
}

Error no_images_found() { return Error("no images were found. Check the inputs; --dry-run counts what is there."); }

Json LabelResult::page() const {
  Json page = stats.page();
  page["record"] = record;
  page["out"] = escape_bytes(out.native());
  page["warnings"] = warnings;
  return page;
}

}  // namespace swaflow
