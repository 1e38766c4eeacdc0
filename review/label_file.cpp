#include <algorithm>

#include <swaflow/datasets/layouts/video_frames.hpp>
#include <swaflow/datasets/remote/paths.hpp>
#include <swaflow/datasets/shards/shard_lookup.hpp>
#include <swaflow/datasets/storage/path_text.hpp>
#include <swaflow/datasets/tables/csv.hpp>
#include <swaflow/datasets/tables/words.hpp>
#include <swaflow/review/face_table.hpp>
#include <swaflow/review/label_run.hpp>
#include <swaflow/review/row_reader.hpp>

namespace swaflow::review {
namespace {

/// Rounding may take a probability a little past 1.
constexpr float largest_probability = 1.001F;

std::unique_ptr<RowReader> open_rows(const fs::path& path) {
  if (auto rows = RowReader::open(path)) return rows;
  throw Error(path, ": expected the columns path, x, y, width, height and label. Give a file that 'swaflow label' ",
              "wrote, or a data set that 'swaflow pack' wrote.");
}

class LabelFileReader {
 public:
  explicit LabelFileReader(FaceTable& table) : table_(table), rows_(open_rows(table.source)) {
    for (std::size_t column = 0; column < rows_->header().size(); ++column) {
      const std::string& name = rows_->header()[column];
      const std::string prefix = detail::lowered(name.substr(0, 2));
      if (prefix == "p_" || prefix == "p ") probabilities_.emplace_back(column, table_.add_class(name.substr(2)));
    }
  }

  void read() {
    while (rows_->next()) {
      const std::string_view path = rows_->text(path_);
      if (path.empty()) throw rows_->error("the path is empty. Fix or remove the row.");
      const std::optional<Milliseconds> time = track_ || names_video(path) ? rows_->time(time_) : std::nullopt;
      table_.add(time ? std::string_view(frame_name(path, *time)) : path, read_face());
    }
  }

 private:
  Face read_face() {
    Face face{.box = rows_->box(),
              .score = rows_->number(score_, 0, largest_probability).value_or(0),
              .number = int(rows_->number(number_, 0, largest_coordinate).value_or(0)),
              .rotation = std::int16_t(rows_->rotation()),
              .status = std::uint16_t(table_.add_status(rows_->text(status_))),
              .error = add_error(rows_->text(error_)),
              .label = class_of(rows_->text(label_)),
              .track = int(rows_->number(track_, 0, largest_coordinate).value_or(-1))};
    if (face.label == no_class) return face;
    face.confidence = probability(confidence_);
    guesses_.clear();
    for (const auto& [column, label] : probabilities_) {
      if (const auto value = probability(column)) guesses_.push_back({label, *value});
    }
    if (guesses_.empty() && face.confidence) guesses_.push_back({face.label, *face.confidence});
    face.set_guesses(guesses_);
    return face;
  }

  [[nodiscard]] std::optional<float> probability(RowReader::Column column) const {
    const std::optional<float> value = rows_->number(column, 0, largest_probability);
    return value > 1 ? 1 : value;
  }

  int class_of(std::string_view cell) {
    const auto [known, added] = classes_.try_emplace(std::string(cell), no_class);
    if (added && (!is_missing(cell) || std::ranges::count(table_.classes, cell) > 0))
      known->second = table_.add_class(cell);
    return known->second;
  }

  std::uint32_t add_error(std::string_view cell) {
    if (cell.empty()) return 0;
    const auto [known, added] = errors_.try_emplace(std::string(cell), 0);
    if (added && !is_missing(cell)) {
      known->second = table_.errors.size();
      table_.errors.emplace_back(cell);
    }
    return known->second;
  }

  FaceTable& table_;
  std::unique_ptr<RowReader> rows_;
  RowReader::Column path_ = rows_->column("path"), number_ = rows_->column("face"), status_ = rows_->column("status"),
                    label_ = rows_->column("label"), confidence_ = rows_->column("confidence"),
                    error_ = rows_->column("error"), score_ = rows_->column("score"), time_ = rows_->column("time"),
                    track_ = rows_->column("track");
  /// Each column of probabilities, with its class.
  std::vector<std::pair<std::size_t, int>> probabilities_;
  std::unordered_map<std::string, int> classes_;
  std::unordered_map<std::string, std::uint32_t> errors_;
  std::vector<Guess> guesses_;
};

/// Rows that were labelled from shards keep the names of their photos, which may be gone.
void link_to_stores(FaceTable& table, const std::vector<std::string>& inputs, const fs::path& root) {
  std::vector<fs::path> bases{table.paths.base, resolved(".")};
  if (!root.empty()) bases.pop_back();
  for (const std::string& input : inputs) {
    if (is_url(input) && path_from(table.paths.base, input).empty()) continue;
    for (Store& store : open_stores(path_in_cell(escape_path(input), bases), ShardSet::Unfinished::accept)) {
      const ShardLookup lookup(store.shards);
      std::vector<bool> is_taken(store.shards.size());
      for (Face& face : table.faces) {
        if (face.is_stored() || face.box.empty()) continue;
        const auto row = lookup.find(table.paths.name(table.photos[face.photo]), face.box);
        if (!row || is_taken[*row]) continue;
        is_taken[*row] = true;
        face.store = int(table.stores.size());
        face.row = *row;
      }
      table.stores.push_back(std::move(store));
    }
  }
}

}  // namespace

FaceTable read_label_file(const fs::path& path, const fs::path& root) {
  FaceTable table{.source = path};
  LabelFileReader(table).read();
  if (table.faces.empty()) throw Error(path, " has no rows. Label some photos first.");
  table.group_by_photo();
  table.paths = PhotoPaths::of(table.photos, path, root);
  link_to_stores(table, read_label_run(path).inputs, root);
  if (!table.paths.found && table.stores.empty()) {
    const std::string example = without_secrets(table.paths.full_name(table.photos.front()));
    const std::string advice = is_url(example) ? cat("To fetch them, add --root ", origin_of(example), "/")
                                               : "Say with --root in which folder 'swaflow label' ran.";
    table.warnings.push_back(cat("The photos cannot be found, such as ", example, ". ", advice));
  }
  return table;
}

}  // namespace swaflow::review
