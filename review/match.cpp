#include <swaflow/review/match.hpp>

#include <algorithm>
#include <unordered_set>

#include <swaflow/core/error.hpp>
#include <swaflow/datasets/box_iou.hpp>
#include <swaflow/datasets/classes.hpp>
#include <swaflow/datasets/storage/path_text.hpp>

namespace swaflow::review {
namespace {

std::optional<std::uint32_t> photo_named(const FaceTable& table, std::string_view cell) {
  const auto found = std::ranges::lower_bound(table.photos, cell, is_earlier_photo);
  if (found == table.photos.end() || *found != cell) return {};
  return found - table.photos.begin();
}

/// Finds a table's photos by the files that they are.
class PhotoIndex {
 public:
  /// It holds only the photos whose file names are wanted, since each folder costs calls to the file system.
  PhotoIndex(const FaceTable& table, const std::unordered_set<std::string>& wanted) {
    for (std::uint32_t photo = 0; photo < table.photos.size() && !wanted.empty(); ++photo) {
      const std::string name = table.paths.name(table.photos[photo]);
      if (wanted.contains(std::string(last_name(name))))
        photos_.emplace(hash_text(keys_(table.paths.full_name(table.photos[photo]))), photo);
    }
  }

  std::optional<std::uint32_t> find(const fs::path& path) {
    const auto found = photos_.find(hash_text(keys_(path)));
    return found == photos_.end() ? std::nullopt : std::optional(found->second);
  }

 private:
  PhotoKeys keys_;
  std::unordered_map<std::uint64_t, std::uint32_t> photos_;
};

/// For each photo of `other`, the table's.
std::vector<std::optional<std::uint32_t>> shared_photos(const FaceTable& table, const FaceTable& other) {
  const bool spells_alike = table.paths.base == other.paths.base || !table.paths.found || !other.paths.found;
  std::vector<std::optional<std::uint32_t>> photos(other.photos.size());
  std::unordered_set<std::string> wanted;
  for (std::size_t i = 0; i < photos.size(); ++i) {
    if (spells_alike) photos[i] = photo_named(table, other.photos[i]);
    if (!photos[i]) wanted.emplace(last_name(other.paths.name(other.photos[i])));
  }
  PhotoIndex index(table, wanted);
  for (std::size_t i = 0; i < photos.size(); ++i) {
    if (!photos[i]) photos[i] = index.find(other.paths.full_name(other.photos[i]));
  }
  return photos;
}

/// `place` is the other face's among its photo's. Mostly the same face has the same place.
std::optional<FaceId> same_face(const FaceTable& table, std::uint32_t photo, const Face& other, std::size_t place) {
  const auto faces = table.faces_of(photo);
  const auto iou = [&](FaceId id) { return box_iou(table.faces[id].box, other.box); };
  if (place < faces.size() && iou(faces[place]) >= same_face_iou) return faces[place];
  const FaceId best = std::ranges::max(faces, {}, iou);
  return iou(best) >= same_face_iou ? std::optional(best) : std::nullopt;
}

}  // namespace

std::vector<std::optional<std::uint32_t>> photos_of(const std::vector<Correction>& corrections, const fs::path& folder,
                                                    const FaceTable& table) {
  std::vector<std::optional<std::uint32_t>> photos(corrections.size());
  std::vector<fs::path> paths(corrections.size());
  std::unordered_set<std::string> wanted;
  const std::vector<fs::path> bases{folder, resolved(".")};
  for (std::size_t i = 0; i < corrections.size(); ++i) {
    if (!corrections[i].cell("shards").empty()) {
      for (const detail::Spelling spell : detail::path_spellings()) {
        if (!photos[i]) photos[i] = photo_named(table, escape_path(spell(corrections[i].path)));
      }
    } else if (!table.is_data_set) {
      paths[i] = path_in_cell(corrections[i].path, bases);
      wanted.emplace(last_name(paths[i].native()));
    }
  }
  PhotoIndex index(table, wanted);
  for (std::size_t i = 0; i < corrections.size(); ++i) {
    if (!paths[i].empty()) photos[i] = index.find(paths[i]);
  }
  return photos;
}

Comparison compare(const FaceTable& table, const FaceTable& other) {
  Comparison comparison{
      .other = other.source, .guesses = std::vector<Guess>(table.faces.size()), .classes = table.classes};
  std::vector<int> labels;
  labels.reserve(other.classes.size());
  for (const std::string& name : other.classes) {
    if (find_class(comparison.classes, name) < 0) comparison.classes.push_back(name);
    labels.push_back(find_class(comparison.classes, name));
  }
  const std::vector<std::optional<std::uint32_t>> photos = shared_photos(table, other);
  for (FaceId theirs = 0; theirs < other.faces.size(); ++theirs) {
    const Face& face = other.faces[theirs];
    if (face.label == no_class || !photos[face.photo]) continue;
    const auto id = same_face(table, *photos[face.photo], face, theirs - other.first_faces[face.photo]);
    if (!id || table.faces[*id].label == no_class || comparison.guesses[*id].label != no_class) continue;
    comparison.guesses[*id] = {labels[face.label], face.confidence.value_or(1)};
    ++comparison.compared;
    if (labels[face.label] != table.faces[*id].label)
      ++comparison.differences[{table.faces[*id].label, labels[face.label]}];
  }
  if (comparison.compared == 0) throw Error(other.source, " labels none of the faces of ", table.source, ".");
  return comparison;
}

}  // namespace swaflow::review
