#include <swaflow/datasets/layouts/layouts.hpp>

namespace swaflow::detail {
namespace {

/// The misspelling is the data set's.
fs::path list_of(const fs::path& path) {
  return first_existing(path, {"EmoLabel/list_patition_label.txt", "basic/EmoLabel/list_patition_label.txt"});
}

}  // namespace

const std::vector<std::string>& rafdb_classes() {
  static const std::vector<std::string> names{"surprise", "fear",  "disgust", "happiness",
                                              "sadness",  "anger", "neutral"};
  return names;
}

bool is_rafdb(const fs::path& path) { return !list_of(path).empty(); }

Catalog read_rafdb(const fs::path& path, const CatalogOptions& options) {
  const auto list = list_of(path);
  if (list.empty()) throw Error(path, ": no EmoLabel/list_patition_label.txt here. Give RAF-DB's 'basic' folder.");
  const auto images = list.parent_path().parent_path() / "Image" / (options.aligned ? "aligned" : "original");
  if (!fs::is_directory(images)) throw Error(images, ": no such folder. Unpack ", images.filename(), ".zip there.");
  Catalog catalog{.classes = canonical_classes(rafdb_classes())};
  for (CsvReader csv(list, ' '); csv.next();) {
    const auto split = canonical_split(csv[0].substr(0, csv[0].find('_')));
    const int number = whole_number(csv[1]).value_or(0);
    if (!split) throw csv.error("'", csv[0], "' starts with neither train_ nor test_.");
    if (number < 1 || number > 7)
      throw csv.error("the label '", csv[1], "' is not from 1 to 7. Use the basic set, not the compound one.");
    const auto name = options.aligned ? cat(fs::path(csv[0]).stem(), "_aligned.jpg") : csv[0];
    catalog.entries.push_back(
        {.split = *split,
         .record = {.name = name, .label = find_class(catalog.classes, rafdb_classes()[number - 1])},
         .file = images / name});
  }
  return catalog;
}

}  // namespace swaflow::detail
