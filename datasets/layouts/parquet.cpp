#include <algorithm>
#include <map>
#include <set>

#include <swaflow/datasets/layouts/layouts.hpp>
#include <swaflow/datasets/storage/parquet_images.hpp>

namespace swaflow::detail {
namespace {

using Column = std::optional<std::size_t>;
using Images = std::span<const Catalog::Entry>;
using Type = ParquetColumn::Type;

/// A column, and the names of its numbers if it is a ClassLabel.
struct NamedColumn {
  Column index{};
  std::vector<std::string> names{};
};

/// Reads the labels, splits and people beside the images of one file.
class TableReader {
 public:
  TableReader(Images images, const CatalogOptions& options)
      : images_(images), options_(options), file_(images.front().file), table_(ParquetReader::open(file_)) {
    for (const auto& [name, type] : table_->columns()) header_.push_back(type == Type::other ? "" : name);
    image_ = image_column();
    if (options.class_level != 0) label_ = named(label_column());
    split_ = named(find_column(header_, "", "split"));
    group_ = named(find_column(header_, options.group_by, person_names));
  }

  /// `split` is the file's, for the rows that have none of their own.
  void read(const std::optional<std::string>& split, Catalog& catalog, std::vector<std::string>& labels) {
    catalog.has_group_column = group_.index && !options_.group_by.empty();
    if (label_.index) catalog.labels_from = cat("the column '", header_[*label_.index], "'");
    for (Catalog::Entry entry : images_) {
      const auto [column, row] = ParquetImages::place_of(entry.member);
      if (column != image_) continue;
      entry.split = split_of(row, split);
      entry.group = folded(text(group_, row));
      catalog.entries.push_back(std::move(entry));
      labels.push_back(label_of(row));
    }
  }

 private:
  [[nodiscard]] std::string image_column() const {
    std::set<std::string> found;
    for (const Catalog::Entry& image : images_) found.emplace(ParquetImages::place_of(image.member).column);
    const std::vector<std::string> names(found.begin(), found.end());
    if (const Column column = find_column(names, options_.path_column, "image img")) return names[*column];
    if (names.size() == 1 && options_.path_column.empty()) return names.front();
    throw Error(file_, ": its images are in the columns ", excerpt(join(names)), ". Choose one with --path-column.");
  }

  [[nodiscard]] Column label_column() const {
    Column column = find_column(header_, options_.label_column, label_names);
    std::vector<std::string> others, class_labels;
    for (const auto& [name, type] : table_->columns()) {
      if (type == Type::binary || name.ends_with(".path")) continue;
      others.push_back(name);
      if (!column && feature_of(*table_, name).type == "ClassLabel") class_labels.push_back(name);
    }
    if (options_.label_column.empty() && class_labels.size() == 1) column = find_column(header_, class_labels[0], "");
    // Labels in a form that is not read must not pass for no labels.
    if (column || (options_.label_column.empty() && (others.empty() || options_.photos))) return column;
    throw Error(file_, ": expected a column of labels, but found '", excerpt(join(others)),
                "'. Name it with --label-column, or add --class-level 0 for no labels.");
  }

  [[nodiscard]] NamedColumn named(Column column) const {
    return {column, column ? feature_of(*table_, header_[*column]).names : std::vector<std::string>()};
  }

  /// The cell, or the name that its number stands for.
  [[nodiscard]] std::string text(const NamedColumn& column, std::uint64_t row) const {
    const std::string cell = column.index ? table_->text(*column.index, row) : "";
    if (column.names.empty()) return label_from(cell, options_);
    const auto number = whole_number(label_from(cell, {}));
    if (number && std::cmp_less(*number, column.names.size())) return column.names[*number];
    if (label_from(cell, {}).empty()) return {};
    throw error(row, "the ", header_[*column.index], " ", excerpt(cell), " is not from -1 to ", column.names.size() - 1,
                ".");
  }

  [[nodiscard]] std::string label_of(std::uint64_t row) const {
    std::string label = text(label_, row);
    if (!is_utf8(label) || std::ranges::any_of(label, [](unsigned char letter) { return letter < ' '; }))
      throw error(row, "the label is not a line of text. Name another column with --label-column.");
    return label;
  }

  [[nodiscard]] std::string split_of(std::uint64_t row, const std::optional<std::string>& of_file) const {
    const std::string name = text(split_, row);
    if (const auto split = name.empty() ? of_file : canonical_split(name)) return *split;
    if (!name.empty()) throw error(row, "the split '", excerpt(name), "' is not train, valid or test.");
    throw Error(file_, ": unlike the others, this file is not named train, valid or test. Rename it, or leave it out ",
                "with --exclude.");
  }

  [[nodiscard]] Error error(std::uint64_t row, const auto&... parts) const {
    return Error(file_, ", row ", row, ": ", parts...);
  }

  Images images_;
  const CatalogOptions& options_;
  fs::path file_;
  std::unique_ptr<ParquetReader> table_;
  std::vector<std::string> header_;
  std::string image_;
  NamedColumn label_, split_, group_;
};

/// The images of each Parquet file.
std::vector<Images> tables_of(const Source& source) {
  std::vector<Images> tables;
  for (auto first = source.images.begin(); first != source.images.end();) {
    const auto end =
        std::find_if(first, source.images.end(), [&](const auto& image) { return image.file != first->file; });
    if (is_parquet(first->file)) tables.emplace_back(first, end);
    first = end;
  }
  return tables;
}

/// Below the source's root, so a file that is itself the source has no split.
std::optional<std::string> split_of(Images table) {
  const Catalog::Entry& image = table.front();
  return split_in_path(image.record.name.substr(0, image.record.name.size() - image.member.size()));
}

/// Hugging Face names the files of a split as in "train-00000-of-00002.parquet".
void check_series(const std::vector<Images>& tables, Catalog& catalog) {
  constexpr std::size_t digits = 5;
  constexpr std::string_view of = "-of-";
  std::map<std::string, fs::path> folders;
  std::map<std::pair<std::string, int>, int> counts;
  for (const Images table : tables) {
    const fs::path& file = table.front().file;
    const std::string name = file.stem();
    const std::size_t at = name.rfind(of);
    if (at == std::string::npos || at <= digits) continue;
    const std::string split = name.substr(0, at - digits - 1);
    const fs::path& folder = folders.emplace(split, file.parent_path()).first->second;
    if (folder != file.parent_path()) {
      throw Error(folder, " and ", file.parent_path(), " both have the split '", split,
                  "', so they may be versions of one data set. Give one of them as the source.");
    }
    ++counts[{split, whole_number(name.substr(at + of.size(), digits)).value_or(0)}];
  }
  for (const auto& [series, count] : counts) {
    const auto& [split, total] = series;
    if (count < total)
      catalog.warnings.push_back(cat("Only ", count, " of the ", total, " files of ", split, " are here."));
  }
}

/// A download that is still zipped would be taken for class folders of bad images.
void refuse_archived_tables(const Source& source) {
  const auto is_table = [](const Catalog::Entry& entry) { return is_parquet(entry.member); };
  const auto tables = std::ranges::count_if(source.images, is_table);
  if (tables == 0 || 2 * tables < std::ssize(source.images)) return;
  const Catalog::Entry& first = *std::ranges::find_if(source.images, is_table);
  throw Error(first.file, ": ", first.record.error);
}

}  // namespace

bool has_parquet_images(const Source& source) {
  return std::ranges::any_of(source.images, [](const auto& image) { return is_parquet(image.file); });
}

std::optional<Catalog> read_parquet(const Source& source, const CatalogOptions& options) {
  const std::vector<Images> tables = tables_of(source);
  if (tables.empty()) {
    refuse_archived_tables(source);
    return {};
  }
  const bool names_splits = std::ranges::any_of(tables, [](Images table) { return split_of(table).has_value(); });
  Catalog catalog;
  std::vector<std::string> labels;
  std::size_t outside = source.images.size();
  for (const Images table : tables) {
    const Catalog::Entry& first = table.front();
    if (first.member.empty()) {
      const char* advice = first.record.status == "unsupported" ? " Or leave" : " Get it again, or leave";
      throw Error(first.file, ": ", first.record.error, advice, " it out with --exclude.");
    }
    try {
      TableReader(table, options).read(names_splits ? split_of(table) : "train", catalog, labels);
    } catch (const BadItem& bad) {
      throw Error(first.file, ": its labels cannot be read: ", bad.what());
    }
    outside -= table.size();
  }
  if (outside > catalog.entries.size() && options.format == "auto") {
    throw Error(source.root, ": most images are outside its Parquet files. For those, add --exclude '*.parquet'. For ",
                "the others, add --format parquet.");
  }
  if (outside > 0) catalog.warnings.push_back(cat("Images outside the Parquet files are left out: ", outside, "."));
  if (!catalog.labels_from.empty()) catalog.notes.push_back(cat("The labels are from ", catalog.labels_from, "."));
  check_series(tables, catalog);
  assign_labels(catalog, labels);
  return catalog;
}

}  // namespace swaflow::detail
