#include <swaflow/review/review.hpp>

#include <algorithm>
#include <format>
#include <set>

#include <swaflow/core/error.hpp>
#include <swaflow/core/url.hpp>
#include <swaflow/datasets/box_iou.hpp>
#include <swaflow/datasets/classes.hpp>
#include <swaflow/datasets/storage/path_text.hpp>
#include <swaflow/review/match.hpp>
#include <swaflow/review/row_reader.hpp>

namespace swaflow::review {
namespace {

/// A box that has only been rounded overlaps this much.
constexpr float same_box_iou = 0.99F;
constexpr float smallest_drawn_side = 4;

bool is_faceless(const FaceTable& table, const Face& face) { return table.statuses[face.status] == "no_face"; }

}  // namespace

Review::Review(FaceTable table, const fs::path& corrections, Access access)
    : table_(std::move(table)), file_(corrections), access_(access), labels_(table_.faces.size()) {
  if (file_.path() == resolved(table_.source)) {
    throw UsageError("the corrections cannot be saved in ", corrections, ", which is the file under review.");
  }
  if (access == Access::write) file_.lock();
  attach(file_.read());
  file_.mark_as_read();
}

ReviewedFace Review::face(FaceId id) const {
  if (id >= table_.faces.size()) throw UsageError("there is no face ", id, ".");
  const Face& row = table_.faces[id];
  if (!labels_[id]) return {row, row.box, row.rotation, row.label};
  const Correction& correction = corrections_.at(id);
  ReviewedFace face{row, correction.box, correction.rotation, *labels_[id], Verdict::corrected};
  if (face.label == row.label) face.verdict = Verdict::confirmed;
  if (row.label == no_class) face.verdict = Verdict::added;
  if (face.label == no_class) face.verdict = Verdict::rejected;
  return face;
}

std::vector<FaceId> Review::faces_of(std::uint32_t photo) const {
  const auto rows = table_.faces_of(photo);
  std::vector<FaceId> faces(rows.begin(), rows.end());
  for (auto [drawn, end] = drawn_.equal_range(photo); drawn != end; ++drawn) {
    if (is_listed(drawn->second)) faces.push_back(drawn->second);
  }
  return faces;
}

Change Review::relabel(const std::vector<FaceId>& faces, const std::string& label) {
  refresh();
  if (find_class(table_.classes, label) < 0) check_class_name(label);
  const int place = table_.add_class(label);
  std::vector<Edit> edits;
  for (const FaceId id : faces) {
    if (!face(id).box.empty()) edits.push_back(decision(id, place));
  }
  return save(std::move(edits));
}

Change Review::confirm(const std::vector<FaceId>& faces) {
  refresh();
  std::vector<Edit> edits;
  for (const FaceId id : faces) {
    const ReviewedFace now = face(id);
    if (now.verdict != Verdict::unreviewed) continue;
    if (now.label != no_class || is_faceless(table_, now.row)) edits.push_back(decision(id, now.label));
  }
  return save(std::move(edits));
}

Change Review::reject(const std::vector<FaceId>& faces) {
  refresh();
  std::vector<Edit> edits;
  for (const FaceId id : faces) {
    const ReviewedFace now = face(id);
    if (!now.box.empty() || is_faceless(table_, now.row)) edits.push_back(decision(id, no_class));
  }
  return save(std::move(edits));
}

Change Review::clear(const std::vector<FaceId>& faces) {
  refresh();
  std::vector<Edit> edits;
  for (const FaceId id : faces) {
    if (face(id).verdict != Verdict::unreviewed) edits.push_back({id, correction_of(id), {}});
  }
  return save(std::move(edits));
}

Change Review::draw(FaceId beside, const cv::Rect2f& box, int rotation, const std::string& label) {
  refresh();
  const Face neighbour = face(beside).row;
  if (!table_.has_photo(neighbour)) throw UsageError("this face has no photo to draw on.");
  const bool is_in_range =
      box.x >= 0 && box.y >= 0 && box.br().x < largest_coordinate && box.br().y < largest_coordinate;
  if (!is_in_range || !(box.width >= smallest_drawn_side && box.height >= smallest_drawn_side)) {
    throw UsageError("a box must lie in the photo, and be at least ", smallest_drawn_side, " pixels each way.");
  }
  if (rotation < 0 || rotation > 270 || rotation % 90 != 0) throw UsageError("a rotation is 0, 90, 180 or 270.");
  if (find_class(table_.classes, label) < 0) check_class_name(label);
  const int place = table_.add_class(label);
  Edit edit = decision(face_for(neighbour.photo, {.box = box, .rotation = rotation}), place);
  edit.after->box = box;
  edit.after->rotation = rotation;
  return save({std::move(edit)});
}

Change Review::undo(std::size_t change) {
  refresh();
  if (change >= history_.size()) throw UsageError("there is no change ", change, ".");
  std::vector<Edit> edits;
  for (const auto& [id, before, after] : history_[change]) {
    const std::optional<Correction> now = correction_of(id);
    if (now && after ? now->decides_as(*after) : !now && !after) edits.push_back({id, now, before});
  }
  return save(std::move(edits));
}

void Review::refresh() {
  if (!file_.has_changed()) return;
  std::vector<Correction> now = file_.read();
  const auto key = [](const Correction& row) { return cat(row.path, ' ', row.box.x, ' ', row.box.y, ' ', row.label); };
  std::set<std::string> keys;
  std::ranges::transform(now, std::inserter(keys, keys.end()), key);
  const std::vector<const Correction*> earlier = all_corrections();
  if (!std::ranges::all_of(earlier, [&](const Correction* row) { return keys.contains(key(*row)); })) {
    table_.warnings.push_back(cat("Another program has changed ", file_.path().filename(),
                                  ". The corrections as they were before are in ", file_.keep(earlier).filename(),
                                  "."));
  }
  attach(std::move(now));
  file_.mark_as_read();
}

void Review::attach(std::vector<Correction> corrections) {
  const std::vector<std::optional<std::uint32_t>> photos = photos_of(corrections, file_.path().parent_path(), table_);
  corrections_.clear();
  others_.clear();
  std::ranges::fill(labels_, std::nullopt);
  // Exact boxes go first, so that a face that was drawn over a rejected one does not take its row.
  std::vector<std::size_t> inexact;
  for (std::size_t i = 0; i < corrections.size(); ++i) {
    if (!corrections[i].label.empty()) table_.add_class(corrections[i].label);
    const auto id = photos[i] ? unreviewed_face_at(*photos[i], corrections[i], same_box_iou) : std::nullopt;
    if (id) {
      set(*id, corrections[i]);
    } else {
      inexact.push_back(i);
    }
  }
  for (const std::size_t i : inexact) {
    Correction& correction = corrections[i];
    if (photos[i] && !correction.box.empty() && correction.cell("shards").empty()) {
      set(face_for(*photos[i], correction), correction);
    } else {
      others_.push_back(std::move(correction));
    }
  }
}

std::optional<FaceId> Review::unreviewed_face_at(std::uint32_t photo, const Correction& correction,
                                                 float least_iou) const {
  const std::string shards = correction.cell("shards");
  std::optional<FaceId> best;
  const auto consider = [&](FaceId id) {
    const Face& face = table_.faces[id];
    const float iou = face.box.empty() && correction.box.empty() ? 1 : box_iou(face.box, correction.box);
    if (labels_[id] || iou < least_iou) return;
    if (!shards.empty() && face.is_stored() &&
        resolved(path_in_cell(shards, {file_.path().parent_path()})) != table_.stores[face.store].path)
      return;
    best = id;
    least_iou = iou;
  };
  std::ranges::for_each(table_.faces_of(photo), consider);
  // A drawn face keeps its id when the file is read again.
  for (auto [drawn, end] = drawn_.equal_range(photo); drawn != end; ++drawn) {
    if (table_.faces[drawn->second].box == correction.box) consider(drawn->second);
  }
  return best;
}

/// The face that it overlaps, or the row that says that the photo has none, or else a new one.
FaceId Review::face_for(std::uint32_t photo, const Correction& correction) {
  if (const auto overlapped = unreviewed_face_at(photo, correction, same_face_iou)) return *overlapped;
  const FaceId first = table_.first_faces[photo];
  if (!labels_[first] && is_faceless(table_, table_.faces[first])) return first;
  const auto id = FaceId(table_.faces.size());
  table_.faces.push_back({.photo = photo,
                          .box = correction.box,
                          .number = int(table_.faces_of(photo).size() + drawn_.count(photo)),
                          .rotation = std::int16_t(correction.rotation),
                          .status = std::uint16_t(table_.add_status("drawn"))});
  labels_.emplace_back();
  drawn_.emplace(photo, id);
  return id;
}

std::optional<Correction> Review::correction_of(FaceId id) const {
  return labels_[id] ? std::optional(corrections_.at(id)) : std::nullopt;
}

/// Paths start at the corrections file, so that `pack` finds them from any folder.
std::string Review::path_cell(const fs::path& base, const std::string& path) const {
  if (is_url(path)) return escape_path(path);
  if (is_url(base.native())) return escape_path((base / path).native());
  const fs::path folder = file_.path().parent_path();
  return escape_path(base == folder ? path : (base.lexically_relative(folder) / path).string());
}

Correction Review::new_correction(const Face& face) const {
  const std::string name = table_.paths.name(table_.photos[face.photo]);
  Correction correction{path_cell(table_.paths.base, name), face.box, face.rotation};
  correction.cells["face"] = std::to_string(face.number);
  if (face.score > 0) correction.cells["score"] = std::format("{}", face.score);
  const int guess = table_.is_data_set ? face.guesses.front().label : face.label;
  if (guess != no_class) correction.cells["model_label"] = escape_path(table_.classes[guess]);
  if (table_.has_photo(face)) return correction;

  const fs::path& store = table_.stores[face.store].path;
  correction.path = escape_path(name);
  correction.cells["shards"] = path_cell(store.parent_path(), store.filename());
  // Packing an audit's corrections must not move test images into train.
  const auto split = canonical_split((store.extension() == ".h5" ? store.parent_path() : store).filename().native());
  if (table_.is_data_set && split) correction.cells["split"] = *split;
  return correction;
}

Review::Edit Review::decision(FaceId id, int label) const {
  Edit edit{id, correction_of(id), {}};
  Correction& correction = edit.after.emplace(edit.before ? *edit.before : new_correction(table_.faces[id]));
  const char* rejected = table_.is_data_set ? "left_out" : "no_face";
  correction.label = label == no_class ? "" : escape_path(table_.classes[label]);
  correction.cells["status"] = label == no_class ? rejected : "ok";
  correction.cells["labelled_by"] = "person";
  return edit;
}

std::vector<const Correction*> Review::all_corrections() const {
  std::vector<const Correction*> all;
  all.reserve(corrections_.size() + others_.size());
  for (const auto& [id, correction] : corrections_) all.push_back(&correction);
  for (const Correction& correction : others_) all.push_back(&correction);
  return all;
}

void Review::set(FaceId id, const std::optional<Correction>& correction) {
  if (correction) {
    labels_[id] = correction->label.empty() ? no_class : table_.add_class(correction->label);
    corrections_[id] = *correction;
  } else {
    labels_[id].reset();
    corrections_.erase(id);
  }
}

Change Review::save(std::vector<Edit> edits) {
  if (access_ != Access::write) throw UsageError(file_.path(), " is open for reading only.");
  Change change{history_.size()};
  try {
    for (const Edit& edit : edits) set(edit.face, edit.after);
    if (!edits.empty()) file_.write(all_corrections());
  } catch (...) {
    for (const Edit& edit : edits) set(edit.face, edit.before);
    throw;
  }
  std::ranges::transform(edits, std::back_inserter(change.faces), &Edit::face);
  history_.push_back(std::move(edits));
  return change;
}

}  // namespace swaflow::review
