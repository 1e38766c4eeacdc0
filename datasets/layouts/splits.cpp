#include <algorithm>
#include <map>
#include <regex>
#include <set>

#include <swaflow/core/random.hpp>
#include <swaflow/datasets/layouts/holdout.hpp>
#include <swaflow/datasets/layouts/layouts.hpp>
#include <swaflow/datasets/layouts/signatures.hpp>
#include <swaflow/datasets/video/frame_name.hpp>

namespace swaflow::detail {
namespace {

using Entry = Catalog::Entry;

std::uint64_t rank_of(const Entry& entry, std::uint64_t seed, std::string_view purpose) {
  return Random(seed, key_of(purpose), key_of(entry.record.name))();
}

/// The labelled photos of train, by class, in a seeded order in which a photo's place depends on its name alone.
/// A photo with several faces goes by the first.
std::vector<Photos> train_photos(const Catalog& catalog, std::uint64_t seed, std::string_view purpose) {
  std::vector<std::set<std::pair<std::uint64_t, std::size_t>>> ranked(catalog.classes.size());
  std::set<std::string_view> seen;
  for (std::size_t i = 0; i < catalog.entries.size(); ++i) {
    const Entry& entry = catalog.entries[i];
    if (entry.split != "train" || entry.record.label < 0 || !seen.insert(entry.record.name).second) continue;
    ranked[entry.record.label].emplace(rank_of(entry, seed, purpose), i);
  }
  std::vector<Photos> photos(ranked.size());
  for (std::size_t label = 0; label < ranked.size(); ++label) {
    for (const auto& [rank, photo] : ranked[label]) photos[label].push_back(photo);
  }
  return photos;
}

void group_by_pattern(Catalog& catalog, const std::string& pattern) try {
  const std::regex expression(pattern);
  std::size_t unmatched = 0;
  std::set<std::string> groups;
  for (Entry& entry : catalog.entries) {
    std::smatch match;
    unmatched += !std::regex_search(entry.record.name, match, expression);
    entry.group = match.empty() ? "" : match.str(match.size() > 1 ? 1 : 0);
    if (!entry.group.empty()) groups.insert(entry.group);
  }
  if (groups.size() < 2) {
    throw UsageError("--group-by '", pattern, "' is no column, and as a regular expression it finds ", groups.size(),
                     " groups in names such as '", excerpt(catalog.entries.front().record.name), "'.");
  }
  if (unmatched > 0)
    catalog.warnings.push_back(cat("Images that --group-by does not match stand alone: ", unmatched, "."));
} catch (const std::regex_error& error) {
  throw UsageError("--group-by '", pattern, "' is no column and no regular expression: ", error.what(), ".");
}

void warn_of_divided_groups(Catalog& catalog) {
  std::map<std::string_view, std::set<std::string_view>> splits;
  for (const Entry& entry : catalog.entries) {
    if (!entry.group.empty()) splits[entry.group].insert(entry.split);
  }
  const auto divided = std::ranges::count_if(splits, [](const auto& group) { return group.second.size() > 1; });
  if (divided > 0)
    catalog.warnings.push_back(cat("Groups that lie in several of the data's own splits: ", divided, "."));
}

/// The entries of train that stay together.
struct Grouping {
  /// One photo's faces, one video's frames, and one person's photos.
  Groups people;
  /// The same, joined by near copies too.
  Groups all;
  bool has_people = false;
};

Grouping find_groups(Catalog& catalog, const CatalogOptions& options) {
  const auto& entries = catalog.entries;
  const bool is_grouped = options.group_by != "none";
  Grouping groups{Groups(entries.size()),
                  is_grouped ? group_near_copies(train_signatures(catalog, options)) : Groups(entries.size())};
  std::size_t copies = 0;
  std::set<std::string_view> people;
  for (std::size_t i = 0; i < entries.size(); ++i) {
    copies += groups.all.find(i) != i;
    if (entries[i].split == "train") people.insert(entries[i].group);
  }
  if (copies > 0) catalog.notes.push_back(cat("Near copies among the images to be split: ", copies, "."));
  // A level of folders with one name divides nothing.
  groups.has_people = is_grouped && (people.size() > 1 || !options.group_by.empty());
  if (groups.has_people && options.group_by.empty()) {
    catalog.notes.push_back(cat("Each group, such as '", excerpt(*people.rbegin()),
                                "', stays in one split. To divide them, add --group-by none."));
  }
  std::map<std::string_view, std::size_t> first_of_name;
  std::map<std::string_view, std::size_t> first_of_group;
  for (std::size_t i = 0; i < entries.size(); ++i) {
    if (entries[i].split != "train") continue;
    const std::string_view name = entries[i].record.name;
    groups.people.join(i, first_of_name.emplace(is_grouped ? split_frame(name).file : name, i).first->second);
    if (groups.has_people && !entries[i].group.empty())
      groups.people.join(i, first_of_group.emplace(entries[i].group, i).first->second);
  }
  for (std::size_t i = 0; i < entries.size(); ++i) groups.all.join(i, groups.people.find(i));
  return groups;
}

void hold_out(Catalog& catalog, Grouping& groups, const std::string& split, double fraction, std::uint64_t seed) {
  std::optional<Holdout> holdout(std::in_place, train_photos(catalog, seed, split), groups.all, fraction);
  // Where the data names its people, that outweighs a likeness between images of two of them.
  if (holdout->empty() && groups.has_people) {
    holdout.emplace(train_photos(catalog, seed, split), groups.people, fraction);
    if (!holdout->empty())
      catalog.warnings.push_back(cat("Near copies link all the groups, so ", split, " is drawn by group alone."));
  }
  std::size_t moved = 0;
  std::size_t before = 0;
  for (std::size_t i = 0; i < catalog.entries.size(); ++i) {
    Entry& entry = catalog.entries[i];
    if (entry.split != "train") continue;
    ++before;
    if (!holdout->has(i)) continue;
    entry.split = split;
    ++moved;
  }
  if (moved == 0) {
    catalog.warnings.push_back(cat("No ", split, " split can be drawn: train has too few distinct images or groups."));
  } else {
    catalog.notes.push_back(cat("There is no ", split, " split, so ", moved, " of the ", before,
                                " images of train are held out as ", split, "."));
  }
}

void undersample(Catalog& catalog, const CatalogOptions& options) {
  auto classes = train_photos(catalog, options.seed, "undersample");
  std::ranges::sort(classes, {}, &Photos::size);
  // From the smallest class up, each takes at most an equal part of what is left.
  std::size_t room = options.undersample;
  std::size_t cap = 0;
  std::set<std::string> dropped;
  for (std::size_t i = 0; i < classes.size(); ++i) {
    cap = std::min(classes[i].size(), room / (classes.size() - i));
    room -= cap;
    for (const std::size_t photo : std::span(classes[i]).subspan(cap))
      dropped.insert(catalog.entries[photo].record.name);
  }
  if (dropped.empty()) return;
  std::erase_if(catalog.entries,
                [&](const auto& entry) { return entry.split == "train" && dropped.contains(entry.record.name); });
  catalog.warnings.push_back(
      cat("Undersampling leaves out ", dropped.size(), " images of train, so that no class has over ", cap, "."));
}

}  // namespace

void apply_limit(Catalog& catalog, const CatalogOptions& options) {
  if (options.limit == 0) return;
  std::map<std::pair<std::string, int>, std::map<std::uint64_t, std::string>> strata;
  std::set<std::string> seen;
  for (const Entry& entry : catalog.entries) {
    if (!seen.insert(entry.record.name).second) continue;
    strata[{entry.split, entry.record.label}].emplace(rank_of(entry, options.seed, "limit"), entry.record.name);
  }
  if (seen.size() <= options.limit) return;
  std::vector<std::tuple<double, std::uint64_t, std::string_view>> order;
  for (const auto& [stratum, photos] : strata) {
    double place = 0;
    for (const auto& [rank, name] : photos) order.emplace_back(place++ / double(photos.size()), rank, name);
  }
  std::ranges::sort(order);
  std::set<std::string_view> kept;
  for (const auto& [place, rank, name] : std::span(order).first(options.limit)) kept.insert(name);
  std::erase_if(catalog.entries, [&](const Entry& entry) { return !kept.contains(entry.record.name); });
  catalog.warnings.push_back(cat("The limit keeps ", options.limit, " of ", seen.size(), " images."));
}

void draw_splits(Catalog& catalog, const CatalogOptions& options) {
  if (!options.group_by.empty() && options.group_by != "none") {
    if (!catalog.has_group_column) group_by_pattern(catalog, options.group_by);
    warn_of_divided_groups(catalog);
  }
  const auto own_valid = std::ranges::count(catalog.entries, "valid", &Entry::split);
  const auto own_test = std::ranges::count(catalog.entries, "test", &Entry::split);
  if (own_valid > 0 && options.train_on_valid) {
    for (Entry& entry : catalog.entries) {
      if (entry.split == "valid") entry.split = "train";
    }
    catalog.notes.push_back(cat("The ", own_valid, " images of the validation split join train."));
  }
  if (own_test > 0 && options.test_fraction > 0)
    catalog.warnings.emplace_back("The data has a test split, so none is drawn.");
  apply_limit(catalog, options);

  const bool can_draw = std::ranges::any_of(
      catalog.entries, [](const Entry& entry) { return entry.split == "train" && entry.record.label >= 0; });
  const bool draws_test = can_draw && own_test == 0 && options.test_fraction > 0;
  const bool draws_valid = can_draw && own_valid == 0 && !options.train_on_valid && options.valid_fraction > 0;
  if (draws_test || draws_valid) {
    Grouping groups = find_groups(catalog, options);
    if (draws_test) hold_out(catalog, groups, "test", options.test_fraction, options.seed);
    if (draws_valid) hold_out(catalog, groups, "valid", options.valid_fraction, options.seed);
  }
  if (options.undersample > 0) undersample(catalog, options);
}

}  // namespace swaflow::detail
