#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>

#include <swaflow/core/outputs.hpp>
#include <swaflow/datasets/codecs/decode.hpp>
#include <swaflow/datasets/labels/rows.hpp>
#include <swaflow/datasets/layouts/video_frames.hpp>
#include <swaflow/datasets/storage/path_text.hpp>
#include <swaflow/datasets/storage/walker.hpp>
#include <swaflow/datasets/tables/words.hpp>
#include <swaflow/review/archive_reader.hpp>
#include <swaflow/review/exports.hpp>

namespace swaflow::review {
namespace {

namespace json = boost::json;

/// Empty for a photo that is missing or bad.
std::vector<cv::Size> photo_sizes(const FaceTable& table) {
  std::vector<cv::Size> sizes(table.photos.size());
  const auto measure = [&](std::uint32_t photo, int page, const std::function<std::string()>& read) {
    try {
      sizes[photo] = read_header(read(), {.max_pixels = std::numeric_limits<std::uint64_t>::max(), .page = page}).size;
    } catch (const BadItem&) {
      sizes[photo] = {};
    }
  };
  // For each archive and member, its photos with their pages.
  std::map<fs::path, std::map<std::string, std::vector<std::pair<std::uint32_t, int>>>> archives;
  FrameSizes frame_sizes;
  for (std::uint32_t photo = 0; photo < sizes.size(); ++photo) {
    const Face& first = table.faces[table.first_faces[photo]];
    if (is_failure(table.statuses[first.status]) || !table.has_photo(first)) continue;
    const std::optional<PhotoFile> file = locate_photo(table.paths.path(table.photos[photo]));
    if (file && file->time) {
      sizes[photo] = frame_sizes.of(file->file, file->member);
      continue;
    }
    if (file && file->member.empty()) measure(photo, file->page, [&] { return read_image_file(file->file); });
    if (file && !file->member.empty()) archives[file->file][file->member].emplace_back(photo, file->page);
  }
  for (const auto& [archive, members] : archives) {
    const auto names = std::views::keys(members);
    read_members(archive, {names.begin(), names.end()}, [&](const std::string& member, const std::string& bytes) {
      for (const auto& [photo, page] : members.at(member)) measure(photo, page, [&] { return bytes; });
    });
  }
  return sizes;
}

/// Other tools open the name as it is, so it is escaped only if JSON cannot hold it.
std::string as_text(const std::string& name) { return detail::is_utf8(name) ? name : escape_bytes(name); }

json::object annotation_of(const ReviewedFace& face, std::size_t id) {
  const cv::Rect box = face.box;
  const bool is_reviewed = face.verdict != Verdict::unreviewed;
  // CVAT would rotate the box itself by an attribute named "rotation".
  json::object annotation{
      {"id", id},
      {"image_id", face.row.photo + 1},
      {"category_id", face.label + 1},
      {"bbox", {box.x, box.y, box.width, box.height}},
      {"area", std::int64_t{box.width} * box.height},
      {"iscrowd", 0},
      {"segmentation", json::array()},
      {"attributes", {{"labelled_by", is_reviewed ? "person" : "model"}, {"face_rotation", face.rotation}}}};
  constexpr double millionths = 1e6;
  if (!is_reviewed && face.row.confidence)
    annotation["score"] = std::round(*face.row.confidence * millionths) / millionths;
  return annotation;
}

/// A JSON array as text, with an element a line. The values of a million faces would take several times the memory.
struct ArrayText {
  std::string elements;
  std::size_t size = 0;

  void add(const json::object& element) {
    elements.append(size++ == 0 ? "\n" : ",\n").append(json::serialize(element));
  }
};

}  // namespace

ExportSummary export_coco(const Review& review, const fs::path& out) {
  const FaceTable& table = review.table();
  require_replaceable(out);
  const std::vector<cv::Size> sizes = photo_sizes(table);
  ArrayText categories;
  for (const std::string& name : table.classes) {
    categories.add({{"id", categories.size + 1}, {"name", as_text(name)}, {"supercategory", "face"}});
  }
  ArrayText images;
  ArrayText annotations;
  std::size_t by_person = 0;
  std::size_t unlabelled = 0;
  for (std::uint32_t photo = 0; photo < sizes.size(); ++photo) {
    if (sizes[photo].empty()) continue;
    images.add({{"id", photo + 1},
                {"file_name", as_text(table.paths.name(table.photos[photo]))},
                {"width", sizes[photo].width},
                {"height", sizes[photo].height}});
    for (const FaceId id : review.faces_of(photo)) {
      const ReviewedFace face = review.face(id);
      if (face.box.empty() || face.verdict == Verdict::rejected) continue;
      unlabelled += face.label == no_class;
      if (face.label == no_class) continue;
      by_person += face.verdict != Verdict::unreviewed;
      annotations.add(annotation_of(face, annotations.size + 1));
    }
  }
  if (images.size == 0) {
    throw Error(table.source, ": none of its photos can be read, and COCO needs their sizes. Say with --root in which ",
                "folder 'swaflow label' ran.");
  }
  std::string text =
      R"({"info":{"description":"Faces are model-labelled unless their attribute labelled_by is person."},)";
  text.append("\n\"licenses\":[],\n\"categories\":[").append(categories.elements);
  text.append("],\n\"images\":[").append(images.elements);
  text.append("],\n\"annotations\":[").append(annotations.elements).append("]}\n");
  write_output(out, text);

  ExportSummary summary{cat("Wrote ", annotations.size, " faces in ", images.size, " photos to ", out,
                            ". Labelled by a person: ", by_person, ".")};
  if (images.size < sizes.size()) {
    summary.warnings.push_back(
        cat("Photos that are missing or cannot be read are left out: ", sizes.size() - images.size, "."));
  }
  if (unlabelled > 0) summary.warnings.push_back(cat("Faces without a label are left out: ", unlabelled, "."));
  return summary;
}

}  // namespace swaflow::review
