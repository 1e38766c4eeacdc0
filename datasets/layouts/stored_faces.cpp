#include <swaflow/datasets/layouts/stored_faces.hpp>

#include <swaflow/datasets/layouts/layouts.hpp>
#include <swaflow/datasets/layouts/path_cells.hpp>
#include <swaflow/datasets/remote/paths.hpp>

namespace swaflow::detail {

Catalog::Entry StoredFaces::find(const CsvReader& csv, const std::string& shards, const std::string& name,
                                 const cv::Rect2f& box) {
  for (const Spelling spell : path_spellings()) {
    if (opened_.contains(shards)) break;
    const fs::path path = path_from(csv.path().parent_path(), spell(shards));
    if (find_status(path)) opened_.emplace(shards, ShardSet(path));
  }
  if (!opened_.contains(shards)) {
    throw LayoutError(csv.error("there are no shards at '", shards, "'. Fix or remove the row.").what());
  }
  const ShardLookup& lookup = opened_.at(shards);
  for (const Spelling spell : path_spellings()) {
    const auto row = lookup.find(spell(name), box);
    if (row) return {.record = {.name = spell(name)}, .pixels = lookup.shards().pixels(*row)};
  }
  throw LayoutError(csv.error(shards, " has no such face of '", name, "'. Fix or remove the row.").what());
}

}  // namespace swaflow::detail
