#include <algorithm>
#include <set>

#include <swaflow/datasets/layouts/folder_names.hpp>
#include <swaflow/datasets/layouts/layouts.hpp>
#include <swaflow/datasets/remote/paths.hpp>
#include <swaflow/datasets/storage/path_text.hpp>

namespace swaflow::detail {
namespace {

using Name = FolderNames::Name;
using Folders = std::map<std::string, FolderNames>;

/// The one expression in a name such as "Happy", "3_happy" or "happy faces".
std::string expression_in(std::string_view name) {
  auto words = words_in(name);
  std::erase_if(words, [](const std::string& word) { return !is_expression(word); });
  return words.size() == 1 ? canonical_class(words.front()) : "";
}

/// The names at one depth, among those that are left of the paths.
struct Depth {
  /// With the folders that hold each.
  std::map<std::string, std::set<std::string>> names;
  std::set<std::string> expressions;
  Name example;

  [[nodiscard]] bool is_mostly_expressions() const {
    return 2 * std::ranges::count_if(names, [](const auto& name) { return !expression_in(name.first).empty(); }) >=
           std::ssize(names);
  }
  /// As in "P1" and "subject_02".
  [[nodiscard]] bool is_numbered() const {
    return std::ranges::all_of(
        names, [](const auto& name) { return name.first.find_first_of("0123456789") != std::string::npos; });
  }
  [[nodiscard]] bool recurs() const {
    return 2 * std::ranges::count_if(names, [](const auto& name) { return name.second.size() > 1; }) >
           std::ssize(names);
  }
  [[nodiscard]] std::string option() const {
    return cat("--class-level ", example.level, " for folders such as '", escape_bytes(example.text), "'");
  }
};

std::vector<Depth> depths_of(const Folders& folders) {
  std::vector<Depth> depths;
  for (const auto& [path, folder] : folders) {
    depths.resize(std::max(depths.size(), folder.names.size()));
    for (std::size_t i = 0; i < folder.names.size(); ++i) {
      const Name& name = folder.names[i];
      const std::string expression = expression_in(name.text);
      if (depths[i].names.empty() || !expression.empty()) depths[i].example = name;
      depths[i].names[name.text].insert(i == 0 ? "" : folder.names[i - 1].text);
      if (!expression.empty()) depths[i].expressions.insert(expression);
    }
  }
  return depths;
}

LayoutError ambiguous(const fs::path& root, const Depth& one, const Depth& other) {
  return LayoutError(root, ": two levels of folders could name the classes. Add ", one.option(), ", or ",
                     other.option(), ", or leave folders out with --exclude.");
}

/// A folder such as "extra/happy" beside "happy" must not make the class "extra".
void require_expressions_used(const Folders& folders, const std::vector<Depth>& depths, std::size_t chosen,
                              const fs::path& root) {
  for (const auto& [path, folder] : folders) {
    const auto& names = folder.names;
    if (chosen < names.size() && !expression_in(names[chosen].text).empty()) continue;
    for (std::size_t i = 0; i < names.size(); ++i) {
      if (is_expression(names[i].text)) throw ambiguous(root, depths[chosen], depths[i]);
    }
  }
}

/// Which of the names that are left of a path is its class.
std::optional<std::size_t> class_depth(const Folders& folders, const fs::path& root, bool may_be_albums) {
  const std::vector<Depth> depths = depths_of(folders);
  if (depths.empty()) return {};
  const auto best = std::ranges::max_element(depths, {}, [](const Depth& depth) { return depth.expressions.size(); });
  const auto chosen = static_cast<std::size_t>(best - depths.begin());
  // "Happy birthday" among many albums is no class.
  const bool has_plain_name =
      std::ranges::any_of(best->names, [](const auto& name) { return is_expression(name.first); });
  const bool are_classes = best->is_mostly_expressions() && (best->expressions.size() > 1 || has_plain_name);
  if (may_be_albums && !are_classes) return {};
  if (!best->expressions.empty() && (are_classes || has_plain_name)) {
    require_expressions_used(folders, depths, chosen, root);
    return chosen;
  }
  // With "anna/bored" and "ben/bored", either level may be the people.
  if (depths.size() == 1 || !depths[1].recurs()) return 0;
  if (depths[0].is_numbered() == depths[1].is_numbered()) throw ambiguous(root, depths[0], depths[1]);
  if (depths[1].is_numbered() && !whole_number(depths[1].example.text)) return 0;
  if (depths[0].is_numbered() && !whole_number(depths[0].example.text)) return 1;
  throw ambiguous(root, depths[0], depths[1]);
}

void require_all_in_splits(const Folders& folders, const fs::path& root) {
  if (std::ranges::none_of(folders, [](const auto& folder) { return folder.second.split == "train"; })) return;
  for (const auto& [path, folder] : folders) {
    if (!folder.split.empty() || folder.names.empty()) continue;
    throw LayoutError((root / path).parent_path(), ": this folder lies beside a train folder but is in no split. ",
                      "Move it into one, or leave it out with --exclude.");
  }
}

/// A zip without the UTF-8 flag has its names in code page 437.
std::string class_name(const std::string& name, const Catalog::Entry& entry, const CatalogOptions& options) {
  if (!options.keep_classes && among(plain_name(name), "unlabelled unlabeled nolabel")) return "";
  if (is_utf8(name)) return name;
  if (!entry.member.empty() && extension_of(entry.file.native()) == ".zip") return recoded(name, "IBM437");
  throw LayoutError(escape_bytes(entry.file.native()), ": the name of its class folder, '", escape_bytes(name),
                    "', is not UTF-8. Rename the folder, or leave it out with --exclude.");
}

/// The folders above the class, or else the one below it.
std::string group_of(const std::vector<Name>& names, std::size_t depth) {
  if (depth == 0) return names.size() > 1 ? names[1].text : "";
  std::string group;
  for (std::size_t i = 0; i < depth; ++i) group += names[i].text + '/';
  return group;
}

/// Nothing unless each name has an expression, as "happy_012.jpg" does.
std::optional<std::vector<std::string>> labels_in_file_names(const Source& source) {
  std::vector<std::string> labels;
  for (const std::string& path : source.paths) {
    labels.push_back(expression_in(fs::path(path).stem().native()));
    if (labels.back().empty()) return {};
  }
  if (std::set(labels.begin(), labels.end()).size() < 2) return {};
  return labels;
}

bool is_flat_archive(const Source& source, const Folders& folders) {
  if (folders.size() != 1 || is_folder(source.root)) return false;
  const auto& names = folders.begin()->second.names;
  return names.size() == 1 && names[0].level == 1 && !is_expression(names[0].text);
}

void label_by_folder(Catalog& catalog, const Source& source, const Folders& folders, std::optional<std::size_t> depth,
                     const CatalogOptions& options) {
  std::vector<std::string> labels(catalog.entries.size());
  for (std::size_t i = 0; i < labels.size(); ++i) {
    const auto& names = folders.at(folder_of(source.paths[i])).names;
    const auto given = std::ranges::find(names, options.class_level.value_or(0), &Name::level);
    const std::size_t at = depth.value_or(given - names.begin());
    if (at >= names.size()) continue;
    labels[i] = class_name(names[at].text, catalog.entries[i], options);
    catalog.entries[i].group = group_of(names, at);
  }
  assign_labels(catalog, labels);
}

}  // namespace

std::optional<Catalog> read_class_folders(const Source& source, const CatalogOptions& options) {
  if (source.images.empty()) return {};
  const Folders folders = read_folder_names(source, options.class_level.value_or(0));
  std::set<std::string> named_splits;
  for (const auto& [path, folder] : folders) named_splits.insert(folder.split);
  const bool is_divided = !named_splits.contains("") && named_splits.size() > 1;
  const bool may_be_albums = options.photos && !is_divided && options.class_names.empty();

  const bool chooses = !options.class_level && !is_flat_archive(source, folders);
  const auto depth = chooses ? class_depth(folders, source.root, may_be_albums) : std::nullopt;
  Catalog catalog{.entries = source.images};
  if (may_be_albums && !depth && options.class_level.value_or(0) == 0) {
    if (folders.size() > 1)
      catalog.warnings.emplace_back(
          "The folders are taken as albums, with no labels. If they are classes, add --class-level.");
    return catalog;
  }
  if (options.class_level != 0) require_all_in_splits(folders, source.root);
  const std::vector<std::string> splits = splits_of(source, folders);
  for (std::size_t i = 0; i < splits.size(); ++i) catalog.entries[i].split = splits[i].empty() ? "train" : splits[i];
  label_by_folder(catalog, source, folders, depth, options);

  const bool has_expressions = std::ranges::any_of(catalog.classes, is_expression);
  if (const auto labels = options.class_level || has_expressions ? std::nullopt : labels_in_file_names(source)) {
    for (Catalog::Entry& entry : catalog.entries)
      entry.group = entry.record.label < 0 ? "" : catalog.classes[entry.record.label];
    assign_labels(catalog, *labels);
    catalog.notes.emplace_back("The files' names give the classes.");
  }
  return catalog;
}

}  // namespace swaflow::detail
