#include <swaflow/review/face_table.hpp>

#include <algorithm>
#include <numeric>

#include <swaflow/core/error.hpp>
#include <swaflow/datasets/classes.hpp>
#include <swaflow/datasets/remote/paths.hpp>
#include <swaflow/datasets/shards/dataset_writer.hpp>
#include <swaflow/datasets/storage/path_text.hpp>
#include <swaflow/datasets/tables/words.hpp>

namespace swaflow::review {
namespace {

constexpr std::size_t most_statuses = 100;

}  // namespace

void Face::set_guesses(std::span<const Guess> all) {
  std::ranges::partial_sort_copy(all, guesses, std::greater(), &Guess::probability, &Guess::probability);
}

void FaceTable::add(std::string_view photo, Face face) {
  if (photos.empty() || photos.back() != photo) {
    auto* copy = static_cast<char*>(text->allocate(photo.size(), 1));
    photos.emplace_back(copy, photo.copy(copy, photo.size()));
  }
  face.photo = photos.size() - 1;
  faces.push_back(face);
}

void FaceTable::group_by_photo() {
  std::vector<std::uint32_t> order(photos.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, is_earlier_photo, [&](std::uint32_t photo) { return photos[photo]; });
  std::vector<std::string_view> distinct;
  std::vector<std::uint32_t> new_photo(photos.size());
  for (const std::uint32_t photo : order) {
    if (distinct.empty() || distinct.back() != photos[photo]) distinct.push_back(photos[photo]);
    new_photo[photo] = distinct.size() - 1;
  }
  photos = std::move(distinct);

  // A counting sort, in place, since a second copy of the faces would be the peak of the process's memory.
  first_faces.assign(photos.size() + 1, 0);
  for (Face& face : faces) {
    face.photo = new_photo[face.photo];
    ++first_faces[face.photo + 1];
  }
  std::partial_sum(first_faces.begin(), first_faces.end(), first_faces.begin());
  std::vector<FaceId> next = first_faces;
  std::vector<FaceId> places(faces.size());
  for (FaceId id = 0; id < faces.size(); ++id) places[id] = next[faces[id].photo]++;
  for (FaceId id = 0; id < faces.size(); ++id) {
    while (places[id] != id) {
      std::swap(faces[id], faces[places[id]]);
      std::swap(places[id], places[places[id]]);
    }
  }
}

int FaceTable::add_class(std::string_view name) {
  if (const auto exact = std::ranges::find(classes, name); exact != classes.end()) return int(exact - classes.begin());
  const std::string unescaped = unescape_path(name);
  if (const int known = find_class(classes, unescaped); known >= 0) return known;
  if (classes.size() == most_classes) throw Error(source, ": there are over ", most_classes, " classes.");
  classes.push_back(canonical_class(unescaped));
  return int(classes.size()) - 1;
}

int FaceTable::add_status(std::string_view name) {
  const std::string status = name.empty() ? statuses.front() : detail::lowered(name);
  const auto place = std::ranges::find(statuses, status) - statuses.begin();
  if (place == most_statuses) throw Error(source, ": the column status has over ", most_statuses, " different values.");
  if (place == std::ssize(statuses)) statuses.push_back(status);
  return int(place);
}

std::vector<FaceId> FaceTable::track_of(const Face& face) const {
  if (face.track < 0) return {};
  const auto file_of = [](std::string_view photo) { return split_frame(photo).file; };
  const auto frames = std::ranges::equal_range(photos, file_of(photos[face.photo]), {}, file_of);
  std::vector<FaceId> ids;
  for (FaceId id = first_faces[frames.begin() - photos.begin()]; id < first_faces[frames.end() - photos.begin()];
       ++id) {
    if (faces[id].track == face.track) ids.push_back(id);
  }
  return ids;
}

bool FaceTable::has_photo(const Face& face) const {
  if (!face.is_stored()) return true;
  // Only a face that was cut out of a photo is named by that photo's whole path.
  const bool was_cut_out = !stores[face.store].shards.record(face.row).box.empty();
  return !is_data_set && was_cut_out && locate_photo(paths.path(photos[face.photo]));
}

std::vector<Store> open_stores(const fs::path& path, ShardSet::Unfinished unfinished) {
  std::vector<Store> stores;
  if (const std::optional<FileStatus> status = find_status(path); !status || status->type != FileStatus::Type::folder) {
    if (path.extension() == ".h5" && status) stores.push_back({resolved(path), ShardSet(path, unfinished)});
    return stores;
  }
  for (const fs::path& folder : {path, path / "train", path / "valid", path / "test"}) {
    if (holds_shards(folder)) stores.push_back({resolved(folder), ShardSet(folder, unfinished)});
  }
  return stores;
}

FaceTable read_data_set(const fs::path& path) {
  FaceTable table{.source = path, .is_data_set = true, .stores = open_stores(path, ShardSet::Unfinished::refuse)};
  if (table.stores.empty()) {
    throw Error(path, " holds no shards. To audit a data set, first run 'swaflow pack ", path,
                " --out DATA'. To review photos, first run 'swaflow label ", path, " --out faces.csv'.");
  }
  table.paths.base = resolved(".");
  table.classes = table.stores.front().shards.classes();
  for (int store = 0; store < std::ssize(table.stores); ++store) {
    const auto& [folder, shards] = table.stores[store];
    if (shards.classes() != table.classes)
      throw Error(folder, " has other classes than ", table.stores.front().path, ".");
    for (std::uint32_t row = 0; row < shards.size(); ++row) {
      const Record& record = shards.record(row);
      if (record.status != "ok") continue;
      const cv::Rect2f whole({}, cv::Size2f(shards.image_size(row)));
      table.add(escape_path(record.name), {.box = record.box.empty() ? whole : record.box,
                                           .score = record.score,
                                           .number = record.face,
                                           .rotation = std::int16_t(record.rotation),
                                           .label = record.label,
                                           .store = store,
                                           .row = row});
    }
  }
  table.group_by_photo();
  return table;
}

}  // namespace swaflow::review
