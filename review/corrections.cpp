#include <swaflow/review/corrections.hpp>

#include <fcntl.h>

#include <algorithm>
#include <format>

#include <swaflow/core/url.hpp>
#include <swaflow/datasets/labels/rows.hpp>
#include <swaflow/datasets/layouts/layouts.hpp>
#include <swaflow/datasets/storage/path_text.hpp>
#include <swaflow/review/row_reader.hpp>

namespace swaflow::review {
namespace {

constexpr int format_version = 1;
constexpr std::size_t longest_class_name = 100;

/// In the order of the file.
constexpr std::string_view usual_columns =
    "path face x y width height status label labelled_by model_label score rotation version";
/// These are members of Correction, or are the same in every row.
constexpr std::string_view typed_columns = "path x y width height label rotation version";
/// These are written only if a row has them.
constexpr std::string_view optional_columns = "shards split";

/// Our name for a column, however a spreadsheet's user has spelled it. Any other name stays as it is.
std::string column_name(const std::string& given) {
  for (const std::string_view names : {usual_columns, optional_columns}) {
    for (const std::string_view name : detail::pieces(names, " ")) {
      if (detail::plain_name(name) == detail::plain_name(given)) return std::string(name);
    }
  }
  return given;
}

std::string cell_of(const Correction& row, std::string_view column) {
  const auto of_box = [&](float value) { return row.box.empty() ? "" : std::format("{}", value); };
  if (column == "path") return row.path;
  if (column == "x") return of_box(row.box.x);
  if (column == "y") return of_box(row.box.y);
  if (column == "width") return of_box(row.box.width);
  if (column == "height") return of_box(row.box.height);
  if (column == "label") return row.label;
  if (column == "rotation") return of_box(float(row.rotation));
  if (column == "version") return std::to_string(format_version);
  return row.cell(std::string(column));
}

/// A spreadsheet may have saved the score with a decimal comma, which would be ambiguous between our commas.
std::string other_cell(const RowReader& rows, std::size_t column, const std::string& name) {
  if (name != "score" && name != "face") return std::string(rows.text(column));
  const std::optional<float> number = rows.number(column, 0, largest_coordinate);
  return number ? std::format("{}", *number) : "";
}

}  // namespace

std::string Correction::cell(const std::string& column) const {
  const auto found = cells.find(column);
  return found == cells.end() ? "" : found->second;
}

CorrectionsFile::CorrectionsFile(const fs::path& path) : path_(resolved(path)) {
  if (detail::extension_of(path.native()) != ".csv")
    throw UsageError("the corrections file ", path, " should end in .csv.");
}

void CorrectionsFile::lock() {
  make_folders(path_.parent_path());
  // The file itself is replaced at each change, so it cannot hold the lock.
  lock_.emplace(path_.parent_path() / cat(".", path_.filename(), ".lock"), O_RDWR | O_CREAT);
  if (!lock_->try_lock()) throw Error("another review is saving to ", path_, ". Stop it, or choose another --out.");
}

CorrectionsFile::Version CorrectionsFile::version() const {
  if (!fs::is_regular_file(path_)) return {};
  return std::pair(fs::file_size(path_), fs::last_write_time(path_));
}

std::vector<Correction> CorrectionsFile::read() {
  read_version_ = version();
  std::vector<Correction> corrections;
  if (!fs::exists(path_) || (read_version_ && read_version_->first == 0)) return corrections;
  const std::unique_ptr<RowReader> rows = RowReader::open(path_);
  if (!rows || !rows->column("labelled_by")) {
    throw Error(path_, " exists, and lacks the columns of a corrections file: path, x, y, width, height, label and ",
                "labelled_by. Restore them, or choose another file for the corrections.");
  }

  std::vector<std::string> names(rows->header().size());
  std::ranges::transform(rows->header(), names.begin(), column_name);
  for (std::size_t column = 0; column < names.size(); ++column) {
    const bool is_repeated = std::ranges::find(names, names[column]) != names.begin() + std::ptrdiff_t(column);
    if (names[column].empty() || is_repeated) names[column] += cat("column_", column + 1);
  }
  const auto [path, label, version] = std::tuple(rows->column("path"), rows->column("label"), rows->column("version"));
  while (rows->next()) {
    if (rows->number(version, 0, largest_coordinate) > format_version) {
      throw rows->error("a newer version of swaflow wrote this row. Upgrade swaflow.");
    }
    if (rows->text(path).empty()) throw rows->error("the path is empty. Fix or remove the row.");
    Correction row{std::string(rows->text(path)), rows->box(), rows->rotation(),
                   detail::label_from(rows->text(label), {})};
    if (!detail::is_utf8(unescape_path(row.label))) {
      throw rows->error(cat("the label '", row.label, "' is not UTF-8. Save the table as CSV UTF-8."));
    }
    for (std::size_t column = 0; column < names.size(); ++column) {
      if (detail::among(names[column], typed_columns)) continue;
      if (std::string cell = other_cell(*rows, column, names[column]); !cell.empty())
        row.cells[names[column]] = std::move(cell);
    }
    corrections.push_back(std::move(row));
  }
  for (const std::string& name : names) {
    const bool is_ours = detail::among(name, usual_columns) || detail::among(name, optional_columns);
    if (!is_ours && std::ranges::count(added_columns_, name) == 0) added_columns_.push_back(name);
  }
  return corrections;
}

std::string CorrectionsFile::text_of(std::span<const Correction* const> rows) const {
  std::vector<std::string_view> columns = detail::pieces(usual_columns, " ");
  std::vector<std::string_view> others = detail::pieces(optional_columns, " ");
  others.insert(others.end(), added_columns_.begin(), added_columns_.end());
  std::ranges::copy_if(others, std::back_inserter(columns), [&](std::string_view column) {
    return std::ranges::any_of(rows, [&](const Correction* row) { return row->cells.contains(std::string(column)); });
  });
  std::string text;
  for (const std::string_view column : columns) text.append(csv_field(column)).push_back(',');
  text.back() = '\n';
  for (const Correction* row : rows) {
    for (const std::string_view column : columns) text.append(csv_field(cell_of(*row, column))).push_back(',');
    text.back() = '\n';
  }
  return is_ascii(text) ? text : text.insert(0, byte_order_mark);
}

void CorrectionsFile::write(std::span<const Correction* const> rows) {
  AtomicFile out(path_);
  // Some file systems have no permissions to keep.
  if (std::error_code ignored; version_) fs::permissions(out.file().path(), fs::status(path_).permissions(), ignored);
  out.file().write(text_of(rows));
  out.commit();
  version_ = version();
}

fs::path CorrectionsFile::keep(std::span<const Correction* const> rows) const {
  for (int number = 1;; ++number) {
    fs::path kept = path_.parent_path() / cat(path_.stem(), ".kept-", number, path_.extension());
    if (fs::exists(kept)) continue;
    write_file(kept, text_of(rows));
    return kept;
  }
}

fs::path default_corrections_path(const fs::path& source) {
  if (is_url(source.native())) return resolved(source).stem() += ".corrected.csv";
  if (!fs::is_directory(source) && source.extension() != ".h5") return source.parent_path() / "corrected.csv";
  fs::path data = fs::is_directory(source) ? resolved(source) : resolved(source).parent_path();
  if (canonical_split(data.filename().native())) data = data.parent_path();
  return fs::proximate(data += ".corrected.csv");
}

void check_class_name(const std::string& name) {
  const bool has_control_character = std::ranges::any_of(name, [](unsigned char letter) { return letter < ' '; });
  if (name.size() > longest_class_name || has_control_character || escape_path(name) != name ||
      detail::label_from(name, {}) != name || name.empty()) {
    throw UsageError("'", detail::excerpt(name), "' cannot name a class. Use a word or two.");
  }
}

}  // namespace swaflow::review
