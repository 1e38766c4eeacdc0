#include <algorithm>
#include <map>
#include <set>

#include <swaflow/core/random.hpp>
#include <swaflow/datasets/layouts/boxes.hpp>
#include <swaflow/datasets/layouts/image_finder.hpp>
#include <swaflow/datasets/layouts/layouts.hpp>
#include <swaflow/datasets/layouts/stored_faces.hpp>
#include <swaflow/datasets/layouts/video_frames.hpp>
#include <swaflow/datasets/storage/path_text.hpp>

namespace swaflow::detail {
namespace {

using Column = std::optional<std::size_t>;

// The most telling first, as `plain_name` gives them.
constexpr std::string_view path_names =
    "path filepath imagepath imgpath pth filename file image img imagename imgname imagefile imagefilename fname "
    "subdirectoryfilepath relativepath photo picture imageid name id";
constexpr double largest_number = 1e7;

/// A label file's boxes are in pixels, and in any other table its further columns may mean something else.
bool is_label_file(const CsvReader& csv) { return csv.column("face") && csv.column("status"); }

/// A column other than "time" which says that a row is about a part of a video, such as "Onset (s)".
Column find_moment_column(const CsvReader::Row& header) {
  const auto found = std::ranges::find_if(header, [](const std::string& name) {
    const auto words = words_in(name);
    return among(plain_name(name), "start onset starttime timestamp seconds frame framenumber frameindex frameid") ||
           (words.size() > 1 && among(lowered(words.front()), "start onset begin time"));
  });
  return found == header.end() ? Column() : Column(found - header.begin());
}

struct Row {
  Catalog::Entry entry;
  std::string label;
  /// Of all its cells, to tell a repeated row from a second opinion.
  std::uint64_t key = 0;
  std::size_t table = 0;
};

class RowReader {
 public:
  RowReader(CsvReader csv, const Source& source, const SourceFile& file, const CatalogOptions& options)
      : csv_(std::move(csv)), options_(options), finder_(source, file, options.root) {
    const auto& header = csv_.header();
    path_ = *csv_.column(header[*find_column(header, options.path_column, path_names)]);
    label_ = *csv_.column(header[*find_column(header, options.label_column, label_names)]);
    group_ = find_column(header, options.group_by, person_names);
    if (options.boxes != "none") box_ = BoxColumns::in(header);
    split_ = csv_.column("split");
    if (!split_) split_ = find_split_column();
    if (is_label_file(csv_)) status_ = csv_.column("status");
    time_ = find_column(header, "", "time");
    has_tracks_ = status_ && csv_.column("track");
    moment_ = find_moment_column(header);
    if (status_ && csv_.column("labelled_by")) shards_ = csv_.column("shards");
    for (const char* name : {"face", "score", "rotation"}) numbers_[name] = status_ ? csv_.column(name) : Column();
  }

  /// Leaves out the rows of a label file that are not faces, unless someone has labelled them.
  void read(std::vector<Row>& rows, Catalog& catalog) {
    catalog.has_boxes |= box_ && !shards_;
    catalog.is_label_file = status_.has_value();
    catalog.has_group_column = group_ && !options_.group_by.empty();
    std::size_t left_out = 0;
    while (csv_.next()) {
      if (status_ && lowered(csv_[*status_]) != "ok" && is_missing(csv_[label_])) {
        ++left_out;
      } else {
        rows.push_back(read_row());
        catalog.has_boxes |= !rows.back().entry.record.box.empty();
      }
    }
    if (left_out > 0)
      catalog.warnings.push_back(cat("Rows with no label and a status other than ok are left out: ", left_out, "."));
  }

 private:
  /// Under whatever name: most of its values name splits, so that a slip among them is reported.
  Column find_split_column() {
    std::vector<long> balance(csv_.header().size());
    constexpr int rows_checked = 1000;
    for (int row = 0; row < rows_checked && csv_.next(); ++row) {
      for (std::size_t column = 0; column < balance.size(); ++column) {
        if (column != label_ && !is_missing(csv_[column])) balance[column] += canonical_split(csv_[column]) ? 1 : -1;
      }
    }
    csv_.rewind();
    const auto best = std::ranges::max_element(balance);
    return *best > 0 ? Column(best - balance.begin()) : Column();
  }

  [[nodiscard]] float number(const std::string& name) const {
    const Column column = numbers_.at(name);
    if (!column || is_missing(csv_[*column])) return 0;
    const double value = csv_.number(*column);
    if (std::abs(value) > largest_number) throw csv_.error("the ", name, " ", value, " is out of range.");
    return static_cast<float>(value);
  }

  /// With the time, if the row is about a video's frame. Beside a photo, a time means something else.
  [[nodiscard]] std::string path() const {
    const bool is_video = names_video(csv_[path_]);
    const bool has_time = time_ && !is_missing(csv_[*time_]);
    if (is_video && !has_time && moment_ && !is_missing(csv_[*moment_])) {
      const Error error = csv_.error("the column '", csv_.header()[*moment_], "' is not read. To label one frame of ",
                                     "a video, give its seconds as 'time'. To label all of it, remove the column.");
      throw LayoutError(error.what());
    }
    if (!has_time || !(is_video || has_tracks_)) return csv_[path_];
    const double seconds = csv_.number(*time_);
    if (seconds < 0 || seconds > largest_number) throw csv_.error("the time ", seconds, " is out of range.");
    return frame_name(csv_[path_], std::llround(seconds * 1000));
  }

  Row read_row() {
    const std::string label = label_from(csv_[label_], options_);
    if (!is_utf8(unescape_path(label)))
      throw csv_.error("the label '", label, "' is not UTF-8. Save the table as CSV UTF-8.");
    if (std::ranges::any_of(label, [](unsigned char letter) { return letter < ' '; })) {
      throw csv_.error("the label holds a line break, a tab or another control character. Remove it.");
    }
    const bool has_split = split_ && !is_missing(csv_[*split_]);
    const auto split = has_split ? canonical_split(csv_[*split_]) : "";
    if (!split) throw csv_.error("the split '", excerpt(csv_[*split_]), "' is not train, valid or test.");

    const bool is_stored = shards_ && !is_missing(csv_[*shards_]);
    const cv::Rect2f box = box_ ? box_->read(csv_) : cv::Rect2f();
    Row row{is_stored ? stored_.find(csv_, csv_[*shards_], path(), box) : finder_.find(csv_, path()), label,
            key_of(join(csv_.fields()))};
    row.entry.split = split_ && !has_split ? "train" : *split;
    if (group_ && !is_missing(csv_[*group_])) row.entry.group = folded(label_from(csv_[*group_], options_));
    if (is_stored) return row;
    Record& record = row.entry.record;
    record.box = box;
    record.face = static_cast<int>(number("face"));
    record.score = number("score");
    record.rotation = static_cast<int>(number("rotation"));
    return row;
  }

  CsvReader csv_;
  const CatalogOptions& options_;
  ImageFinder finder_;
  StoredFaces stored_;
  std::size_t path_ = 0, label_ = 0;
  Column split_, group_, status_, shards_, time_, moment_;
  bool has_tracks_ = false;
  std::optional<BoxColumns> box_;
  std::map<std::string, Column> numbers_;
};

/// The table with its header read, if it has the columns. One that was given as the source must have them.
std::optional<CsvReader> open_manifest(const Source& source, const SourceFile& file, const CatalogOptions& options) {
  if (!source.is_table() && !among(extension_of(file.path), ".csv .tsv .jsonl")) return {};
  const auto has_columns = [&](const CsvReader::Row& row) {
    return find_column(row, options.path_column, path_names) && find_column(row, options.label_column, label_names);
  };
  try {
    CsvReader csv = source.table(file);
    if (csv.find_header(has_columns)) return csv;
    if (!source.is_table()) return {};
    if (!csv.next()) throw Error(csv.path(), ": the table is empty.");
    throw csv.error("expected a header with a path and a label column, but found '", excerpt(join(csv.fields())),
                    "'. Name them with --path-column and --label-column, or add a header.");
  } catch (const TableSyntaxError&) {
    if (source.is_table()) throw;
    return {};
  }
}

/// For rows without a split column: from the table's name or folder, or else from the image's folders.
void fill_splits(std::vector<Row>& rows, const std::vector<const SourceFile*>& tables, const Source& source) {
  std::unordered_map<std::string_view, std::string> of_image;
  const std::vector<std::string> splits = splits_of(source);
  for (std::size_t i = 0; i < splits.size(); ++i) of_image[source.images[i].record.name] = splits[i];
  const auto in_folders = [&](const Row& row) {
    if (!source.is_table()) return of_image[row.entry.record.name];
    std::string split;
    for (const auto name : pieces(row.entry.record.name, "/")) split = canonical_split(name).value_or(split);
    return split;
  };
  std::set<std::string> named;
  for (const Row& row : rows) named.insert(in_folders(row));
  // One table, or one folder, may be called "test" for any reason.
  named.erase("");
  const bool uses_folders = !source.is_table() || named.size() > 1;
  std::vector<std::optional<std::string>> of_table;
  of_table.reserve(tables.size());
  for (const SourceFile* table : tables) of_table.push_back(split_in_path(table->path));
  const bool uses_tables = std::set(of_table.begin(), of_table.end()).size() > 1;
  for (Row& row : rows) {
    std::string& split = row.entry.split;
    if (split.empty() && uses_tables) split = of_table[row.table].value_or("");
    if (split.empty() && uses_folders) split = in_folders(row);
    if (split.empty()) split = "train";
  }
}

std::string image_of(const Catalog::Entry& entry) {
  if (entry.file.empty()) return cat(entry.record.name, '#', hash_pixels(entry.pixels));
  return entry.file.lexically_normal().native() + '/' + entry.member;
}

/// Tables that share images are versions of each other, not parts of one data set.
void refuse_rival_tables(const std::vector<Row>& rows, const std::vector<const SourceFile*>& tables,
                         const Source& source) {
  std::unordered_map<std::string, std::size_t> table_of;
  std::size_t shared = 0;
  constexpr std::size_t rarely = 10;
  for (const Row& row : rows) {
    const std::size_t first = table_of.emplace(image_of(row.entry), row.table).first->second;
    if (first == row.table || ++shared * rarely <= rows.size()) continue;
    throw LayoutError(source.root, ": ", tables[first]->name, " and ", tables[row.table]->name,
                      " label the same images. Give one of them as the source, or leave one out with --exclude.");
  }
}

/// One entry for each face. Rows that disagree become its votes, and its label is that with the most, if there is one.
void merge_rows(std::vector<Row> rows, Catalog& catalog) {
  std::vector<std::string> labels;
  for (Row& row : rows) {
    catalog.entries.push_back(std::move(row.entry));
    labels.push_back(std::move(row.label));
  }
  assign_labels(catalog, labels);
  using Face = std::tuple<std::string, int, std::optional<Milliseconds>, std::string, std::array<float, 4>>;
  std::map<Face, std::size_t> places;
  std::vector<Catalog::Entry> faces;
  std::vector<std::map<std::uint64_t, int>> opinions;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    Catalog::Entry& entry = catalog.entries[i];
    const auto [label, box] = std::pair(entry.record.label, entry.record.box);
    const auto [place, added] = places.emplace(Face{image_of(entry),
                                                    entry.page,
                                                    split_frame(entry.record.name).time,
                                                    entry.split,
                                                    {box.x, box.y, box.width, box.height}},
                                               faces.size());
    if (added) faces.push_back(std::move(entry));
    opinions.resize(faces.size());
    if (label >= 0) opinions[place->second].emplace(rows[i].key, label);
  }
  std::size_t disputed = 0;
  for (std::size_t i = 0; i < faces.size(); ++i) {
    if (opinions[i].empty()) continue;
    std::vector<float> votes(catalog.classes.size());
    for (const auto& [key, label] : opinions[i]) ++votes[label];
    const auto top = std::ranges::max_element(votes);
    faces[i].record.label = std::ranges::count(votes, *top) == 1 ? int(top - votes.begin()) : -1;
    if (*top == float(opinions[i].size())) continue;
    faces[i].record.votes = std::move(votes);
    ++disputed;
  }
  if (faces.size() < rows.size()) {
    catalog.warnings.push_back(cat(rows.size() - faces.size(), " rows repeat an image, which is stored once. On ",
                                   disputed,
                                   " images they disagree: those get votes, and no label where the votes tie."));
  }
  catalog.entries = std::move(faces);
}

/// Brings each photo's rows together, and an archive's into its order, so that everything is read once.
void sort_for_reading(std::vector<Row>& rows) {
  std::unordered_map<std::string, std::size_t> files;
  for (const Row& row : rows) files.emplace(row.entry.file, files.size());
  std::ranges::stable_sort(rows, {}, [&](const Row& row) {
    return std::tuple(files.at(row.entry.file.native()), row.entry.position, split_frame(row.entry.record.name).time);
  });
}

}  // namespace

std::optional<Catalog> read_manifests(const Source& source, const CatalogOptions& options) {
  Catalog catalog;
  std::vector<Row> rows;
  std::vector<const SourceFile*> tables;
  for (const SourceFile& file : source.sidecars) {
    auto csv = open_manifest(source, file, options);
    // A label file that merely lies among the images holds a model's guesses.
    if (csv && is_label_file(*csv) && !source.is_table() && options.format != "csv") csv.reset();
    if (!csv) {
      if (among(extension_of(file.path), ".csv .tsv .jsonl"))
        catalog.warnings.push_back(cat(file.name, " is not used."));
      continue;
    }
    const std::size_t first = rows.size();
    RowReader(std::move(*csv), source, file, options).read(rows, catalog);
    for (Row& row : std::span(rows).subspan(first)) row.table = tables.size();
    tables.push_back(&file);
  }
  if (tables.empty()) return {};
  catalog.labels_from = tables.size() == 1 ? tables.front()->name : cat(tables.front()->name, " with the other tables");
  if (!source.is_table()) catalog.notes.push_back(cat("The labels are from ", catalog.labels_from, "."));
  if (tables.size() > 1) refuse_rival_tables(rows, tables, source);
  fill_splits(rows, tables, source);
  sort_for_reading(rows);
  merge_rows(std::move(rows), catalog);
  if (catalog.has_boxes && !catalog.is_label_file) boxes_to_pixels(catalog, options.boxes, source.root);

  // A stored face is a crop already, so among photos its box is the whole image.
  for (Catalog::Entry& entry : catalog.entries) {
    if (catalog.has_boxes && !entry.pixels.empty()) entry.record.box = {{}, cv::Size2f(entry.pixels.size())};
  }

  std::set<std::string> listed;
  for (const Catalog::Entry& entry : catalog.entries) listed.insert(source.is_table() ? "" : image_of(entry));
  const auto unlisted =
      std::ranges::count_if(source.images, [&](const auto& image) { return !listed.contains(image_of(image)); });
  if (unlisted > 0) catalog.warnings.push_back(cat("Images that no table lists are left out: ", unlisted, "."));
  return catalog;
}

}  // namespace swaflow::detail
