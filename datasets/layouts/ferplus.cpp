#include <algorithm>
#include <array>
#include <numeric>

#include <swaflow/datasets/layouts/layouts.hpp>

namespace swaflow::detail {
namespace {

/// The makers' repository keeps the splits under data/.
fs::path root_of(const fs::path& path) {
  const auto labels =
      first_existing(path, {"FER2013Train/label.csv", "FER2013Test/label.csv", "data/FER2013Train/label.csv"});
  return labels.parent_path().parent_path();
}

}  // namespace

void read_votes(const CsvReader& csv, std::size_t column, Record& record) {
  // The eight expressions, "unknown" and "not a face".
  std::array<float, 10> votes{};
  for (auto& count : votes) count = static_cast<float>(csv.number(column++));
  record.votes.assign(votes.begin(), votes.begin() + std::ssize(expressions()));
  std::ranges::replace(votes, 1.0F, 0.0F);
  const auto top = std::ranges::max_element(votes) - votes.begin();
  const bool majority = 2 * votes[top] > std::accumulate(votes.begin(), votes.end(), 0.0F);
  record.label = majority && top < std::ssize(expressions()) ? static_cast<int>(top) : -1;
}

bool is_ferplus(const fs::path& path) { return !root_of(path).empty(); }

Catalog read_ferplus(const fs::path& path, const CatalogOptions& /*options*/) {
  if (!is_ferplus(path))
    throw Error(path, ": no FER2013Train/label.csv here. Give the folder that holds FER2013Train.");
  const auto root = root_of(path);
  Catalog catalog{.classes = expressions()};
  for (const std::string folder : {"FER2013Train", "FER2013Valid", "FER2013Test"}) {
    if (!fs::exists(root / folder)) continue;
    const auto split = *canonical_split(folder);
    const auto first = catalog.entries.size();
    for (CsvReader csv(root / folder / "label.csv", ','); csv.next();) {
      Catalog::Entry entry{.split = split, .record = {.name = folder + '/' + csv[0]}, .file = root / folder / csv[0]};
      read_votes(csv, 2, entry.record);
      if (catalog.entries.size() == first && !fs::exists(entry.file)) {
        throw csv.error(
            csv[0], " is not there. FERPlus comes without images: give fer2013.csv, with fer2013new.csv beside it.");
      }
      catalog.entries.push_back(std::move(entry));
    }
  }
  return catalog;
}

}  // namespace swaflow::detail
