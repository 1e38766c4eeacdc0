#include <swaflow/datasets/layouts/catalog.hpp>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include <swaflow/datasets/layouts/entry_reader.hpp>
#include <swaflow/datasets/layouts/layouts.hpp>

namespace swaflow {
namespace {

using namespace detail;

struct Layout {
  const char* name;
  std::optional<Catalog> (*read)(const Source&, const CatalogOptions&);
  /// For the message when it is asked for and not found.
  const char* needs;
  /// Its labels may lie in class folders too.
  bool rivals_folders = false;
};

/// The most particular first.
constexpr std::array layouts{
    Layout{"parquet", read_parquet, "Parquet file with images"},
    Layout{"ferplus", read_ferplus, "FER2013Train/label.csv"},
    Layout{"fer2013", read_fer2013, "table with the columns emotion and pixels"},
    Layout{"rafdb", read_rafdb, "EmoLabel/list_patition_label.txt"},
    Layout{"affectnet", read_affectnet, "Manually_Annotated_file_lists, and no train_set/annotations"},
    Layout{"csv", read_manifests, "table with a path and a label column (see --path-column, --label-column)", true},
    Layout{"yolo", read_yolo, "labels/*.txt beside images/", true},
    Layout{"webdataset", read_webdataset, ".cls or .json file with a label beside an image", true},
    Layout{"folder", read_class_folders, "images"}};

std::optional<Catalog> read_as(const Layout& layout, const Source& source, const CatalogOptions& options) {
  auto catalog = layout.read(source, options);
  if (catalog) catalog->format = layout.name;
  return catalog;
}

/// The folders' reading, if they name several classes.
std::optional<Catalog> class_folders_of(const Source& source, const CatalogOptions& options) try {
  auto catalog = read_as(layouts.back(), source, options);
  if (catalog && catalog->classes.size() < 2) return {};
  return catalog;
} catch (const LayoutError&) {
  return {};
}

bool has_splits(const Catalog& catalog) {
  return std::ranges::any_of(catalog.entries, [](const auto& entry) { return entry.split != "train"; });
}

/// Where both files and folders give labels, the folders' are used unless the files say more. Says how they differ.
Catalog choose_between(Catalog listed, Catalog folders, const Source& source) {
  std::unordered_map<std::string_view, int> folder_labels;
  for (const Catalog::Entry& entry : folders.entries) folder_labels.emplace(entry.record.name, entry.record.label);
  const std::vector<int> as_folder = match_classes(listed.classes, "", folders.classes, "").index;
  std::size_t compared = 0;
  std::size_t differing = 0;
  std::string example;
  for (const Catalog::Entry& entry : listed.entries) {
    const int label = entry.record.label;
    const auto folder = folder_labels.find(entry.record.name);
    if (label < 0 || folder == folder_labels.end() || folder->second < 0) continue;
    // A number cannot contradict a name.
    if (whole_number(listed.classes[label]) && !whole_number(folders.classes[folder->second])) continue;
    ++compared;
    if (as_folder[label] == folder->second) continue;
    if (++differing == 1) example = cat(entry.record.name, " is '", listed.classes[label], "' there");
  }
  if (std::ranges::none_of(folders.classes, is_expression) && 2 * differing >= compared) return listed;

  const bool says_more = listed.has_boxes || (has_splits(listed) && !has_splits(folders)) ||
                         source.find("metadata.csv") || source.find("metadata.jsonl");
  Catalog& chosen = says_more ? listed : folders;
  if (differing > 0) {
    chosen.warnings.push_back(
        cat(listed.labels_from, " and the class folders contradict each other on ", differing, " of ", compared,
            " images: ", example, ". The labels of ", says_more ? listed.labels_from : "the folders",
            " are used. For the others, add --format ", says_more ? folders.format : listed.format, "."));
  }
  return std::move(chosen);
}

std::optional<Catalog> read_beside_folders(const Layout& layout, const Source& source, const CatalogOptions& options) {
  std::optional<Catalog> listed;
  try {
    listed = read_as(layout, source, options);
  } catch (const LayoutError& error) {
    auto folders = class_folders_of(source, options);
    if (!folders || std::ranges::none_of(folders->classes, is_expression)) throw;
    folders->warnings.push_back(cat("The class folders give the labels, since another reading failed: ", error.what()));
    return folders;
  }
  if (!listed) return {};
  auto folders = class_folders_of(source, options);
  return folders ? choose_between(std::move(*listed), std::move(*folders), source) : std::move(*listed);
}

/// Options that only one layout has choose that layout.
std::string format_of(const CatalogOptions& options, const Source& source) {
  if (options.format != "auto") return options.format;
  if (has_parquet_images(source)) return "parquet";
  if (!options.path_column.empty() || !options.label_column.empty() || !options.root.empty()) return "csv";
  return options.class_level && !source.is_table() ? "folder" : "auto";
}

Catalog find_layout(const Source& source, const CatalogOptions& options) {
  const std::string format = format_of(options, source);
  for (const Layout& layout : layouts) {
    if (format != "auto" && format != layout.name) continue;
    const bool compares = format == "auto" && layout.rivals_folders;
    auto catalog = compares ? read_beside_folders(layout, source, options) : read_as(layout, source, options);
    if (catalog) return std::move(*catalog);
    if (format != "auto")
      throw Error(source.root, ": no ", layout.needs, " found, which the format ", format, " needs.");
  }
  return {};
}

/// Brings each archive's members into its order, so that it is read once.
void sort_members(std::vector<Catalog::Entry>& entries) {
  if (std::ranges::all_of(entries, [](const auto& entry) { return entry.member.empty(); })) return;
  std::unordered_map<std::string, std::size_t> files;
  for (const Catalog::Entry& entry : entries) files.emplace(entry.file, files.size());
  std::ranges::stable_sort(entries, {},
                           [&](const auto& entry) { return std::pair(files.at(entry.file.native()), entry.position); });
}

/// Labels in a form that is not read must not pass for no labels.
void refuse_unread_labels(const Catalog& catalog, const Source& source, const CatalogOptions& options) {
  if (catalog.format != "folder" || options.photos || format_of(options, source) != "auto") return;
  const auto table = std::ranges::find_if(
      source.sidecars, [](const SourceFile& file) { return among(extension_of(file.path), ".csv .tsv .jsonl"); });
  if (table == source.sidecars.end() || catalog.classes.size() > 1) return;
  throw Error(source.root / table->name,
              ": this table may hold the labels. Give it as the source, name its columns with ",
              "--path-column and --label-column, or ignore it with --format folder.");
}

void warn_of_gaps(Catalog& catalog) {
  const auto unlabelled = std::ranges::count_if(catalog.entries, [](const auto& entry) {
    return entry.record.label < 0 && entry.record.votes.empty() && entry.record.status == "ok";
  });
  if (unlabelled > 0 && !catalog.classes.empty())
    catalog.warnings.push_back(cat("Images with no label are kept, unlabelled: ", unlabelled, "."));
  std::set<int> trained;
  std::set<std::string> untrained;
  for (const Catalog::Entry& entry : catalog.entries) {
    if (entry.split == "train") trained.insert(entry.record.label);
  }
  for (const Catalog::Entry& entry : catalog.entries) {
    const int label = entry.record.label;
    if (label >= 0 && !trained.empty() && !trained.contains(label)) untrained.insert(catalog.classes[label]);
  }
  if (!untrained.empty())
    catalog.warnings.push_back(
        cat("Train has no image of: ", excerpt(join({untrained.begin(), untrained.end()})), "."));
}

}  // namespace

const std::vector<std::string>& catalog_formats() {
  static const auto names = [] {
    std::vector<std::string> all(layouts.size());
    std::ranges::transform(layouts, all.begin(), &Layout::name);
    return all;
  }();
  return names;
}

Catalog read_catalog(const fs::path& path, const CatalogOptions& options) {
  for (const double fraction : {options.valid_fraction, options.test_fraction}) {
    if (!(fraction >= 0 && fraction < 1))
      throw UsageError("a split's fraction must be from 0 to under 1, not ", fraction, ".");
  }
  if (options.format != "auto" && std::ranges::count(catalog_formats(), options.format) == 0) {
    throw UsageError("unknown format '", options.format, "'.", suggestion(options.format, catalog_formats()));
  }
  const Source source(path, options);
  Catalog catalog = find_layout(source, options);
  if (catalog.entries.empty())
    throw Error(path, ": no images found. Give a folder of class folders, or a table with rows.");
  if (source.skipped > 0)
    catalog.notes.push_back(
        cat("Skipped files (not images, excluded, or in bins and snapshots): ", source.skipped, "."));
  refuse_unread_labels(catalog, source, options);
  name_numbered_classes(catalog, options);
  // A user may correct the faces of one class, or have one album of one expression.
  const bool is_album =
      options.photos && catalog.format == "folder" && std::ranges::all_of(catalog.classes, is_expression);
  if (!options.keep_classes) check_classes(catalog, path, options.allow_one_class || catalog.is_label_file || is_album);
  sort_members(catalog.entries);
  mark_unreadable(catalog);
  draw_splits(catalog, options);
  warn_of_gaps(catalog);
  return catalog;
}

bool has_boxes(const fs::path& path, const CatalogOptions& options) try {
  const Source source(path, options);
  const auto may_hold_boxes = [&](const SourceFile& file) {
    return source.is_table() || among(extension_of(file.path), ".csv .tsv .jsonl .txt");
  };
  if (std::ranges::none_of(source.sidecars, may_hold_boxes) || source.find("FER2013Train/label.csv")) return false;
  return (read_manifests(source, options) || read_yolo(source, options)) && find_layout(source, options).has_boxes;
} catch (const Error&) {
  return false;
}

}  // namespace swaflow
