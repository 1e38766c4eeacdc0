#include <algorithm>
#include <map>
#include <set>

#include <swaflow/datasets/layouts/layouts.hpp>

namespace swaflow::detail {
namespace {

constexpr std::size_t most_classes = 1000;

/// Keeps the labels and the votes, under one new name for each class.
void rename_classes(Catalog& catalog, const std::vector<std::string>& names) {
  catalog.classes = canonical_classes(names);
  std::vector<int> places;
  places.reserve(names.size());
  for (const std::string& name : names) places.push_back(find_class(catalog.classes, name));
  for (Catalog::Entry& entry : catalog.entries) {
    Record& record = entry.record;
    if (record.label >= 0) record.label = places[record.label];
    std::vector<float> votes(record.votes.empty() ? 0 : catalog.classes.size());
    for (std::size_t i = 0; i < record.votes.size(); ++i) votes[places[i]] += record.votes[i];
    record.votes = std::move(votes);
  }
}

std::vector<std::string> names_by_number(const std::vector<std::string>& numbers, const std::vector<std::string>& names,
                                         int first) {
  std::vector<std::string> picked;
  picked.reserve(numbers.size());
  for (const std::string& number : numbers) picked.push_back(names.at(*whole_number(number) - first));
  return picked;
}

}  // namespace

std::optional<std::size_t> find_column(const CsvReader::Row& header, const std::string& given, std::string_view usual) {
  const std::string plain = plain_name(given);
  for (const std::string_view name : given.empty() ? pieces(usual, " ") : std::vector<std::string_view>{plain}) {
    const auto found = std::ranges::find(header, name, plain_name);
    if (found != header.end()) return found - header.begin();
  }
  return {};
}

std::string label_from(std::string_view cell, const CatalogOptions& options) {
  std::string label(trimmed(cell));
  // pandas writes whole numbers as "3.0" when a column has gaps, and a spreadsheet may show "3,00".
  const auto mark = label.find_first_of(".,");
  if (mark != std::string::npos && label.find_first_not_of('0', mark + 1) == std::string::npos && parse_number(label))
    label.resize(mark);
  const bool is_mark = is_missing(label) || among(plain_name(label), "unlabelled unlabeled nolabel") || label == "-1";
  return is_mark && !options.keep_classes ? "" : label;
}

void assign_labels(Catalog& catalog, const std::vector<std::string>& names) {
  std::set<std::string> distinct(names.begin(), names.end());
  distinct.erase("");
  if (distinct.size() > most_classes) {
    throw LayoutError("there are ", distinct.size(), " classes, and the limit is ", most_classes,
                      ". Say where the labels are, with --label-column or --class-level.");
  }
  catalog.classes = canonical_classes({distinct.begin(), distinct.end()});
  std::map<std::string, int> labels{{"", -1}};
  for (const auto& name : distinct) labels[name] = find_class(catalog.classes, name);
  for (std::size_t i = 0; i < names.size(); ++i) catalog.entries[i].record.label = labels[names[i]];
}

void name_numbered_classes(Catalog& catalog, const CatalogOptions& options) {
  const auto& classes = catalog.classes;
  const auto& names = options.class_names;
  const bool numbered =
      !classes.empty() && std::ranges::all_of(classes, [](const auto& name) { return whole_number(name).has_value(); });
  if (!numbered) {
    if (names.empty()) return;
    throw UsageError("class names are for numbered classes, and these are: ", classes.empty() ? "none" : join(classes),
                     ".");
  }
  if (names.size() == classes.size()) {
    rename_classes(catalog, names);
  } else if (classes.front() == "0" && std::cmp_less(*whole_number(classes.back()), names.size()) &&
             catalog.format == "yolo") {
    rename_classes(catalog, names_by_number(classes, names, 0));
  } else if (!names.empty()) {
    throw UsageError(names.size(), " class names were given for the ", classes.size(), " classes ", join(classes),
                     ". Give one for each, in that order.");
  } else if (!options.keep_classes && has_rafdb_names(catalog)) {
    rename_classes(catalog, names_by_number(classes, rafdb_classes(), 1));
    catalog.notes.push_back(
        cat("The files have RAF-DB's names, so the classes 1 to 7 are ", join(rafdb_classes()), "."));
  } else {
    catalog.warnings.emplace_back("The classes are numbers and stay so. To name them, add --classes A,B,C.");
  }
}

void check_classes(const Catalog& catalog, const fs::path& path, bool allow_one) {
  const auto& classes = catalog.classes;
  const bool is_folder = catalog.format == "folder";
  const char* where = is_folder ? "--class-level (0 for no labels)" : "--label-column or --format";
  if (classes.size() == 1 && !allow_one) {
    throw Error(path, ": all the labelled images are of one class, '", classes.front(),
                "'. Say where the labels are with ", where, ", or add --keep-classes if that is right.");
  }
  std::vector<std::uint64_t> counts(classes.size());
  std::map<std::string, std::set<int>> in_split;
  for (const Catalog::Entry& entry : catalog.entries) {
    if (entry.record.label < 0) continue;
    ++counts[entry.record.label];
    in_split[entry.split].insert(entry.record.label);
  }
  if (const auto typo = find_typo(classes, counts)) {
    throw Error(path, ": the class '", typo->typed, "' looks like a typo. Did you mean '", typo->meant,
                "'? Fix it, or add --keep-classes if it is a class of its own.");
  }
  const std::set<int> trained = in_split["train"];
  for (const auto& [split, labels] : in_split) {
    const auto is_trained = [&](int label) { return trained.contains(label) || is_expression(classes[label]); };
    if (trained.empty() || labels.size() < 2 || std::ranges::any_of(labels, is_trained)) continue;
    throw Error(path, ": train has none of the classes of ", split, ", such as '", classes[*labels.begin()],
                "'. Say where the labels are with ", where, ", or add --keep-classes if that is right.");
  }
}

}  // namespace swaflow::detail
