#pragma once

#include <map>
#include <memory>

#include <swaflow/datasets/layouts/source.hpp>
#include <swaflow/datasets/remote/listing.hpp>

namespace swaflow::detail {

/// Finds the images that a table's rows name. The first row decides where all the paths start, so that a missing image
/// is never replaced by one of the same name elsewhere.
class ImageFinder {
 public:
  /// `root`, if it is not empty, is where they start.
  ImageFinder(const Source& source, const SourceFile& table, fs::path root);

  /// `csv` is for the messages. Throws LayoutError.
  Catalog::Entry find(const CsvReader& csv, const std::string& cell);

 private:
  using Found = std::optional<Catalog::Entry>;
  using Place = std::function<Found(const std::string& path)>;

  Found on_disk(const fs::path& base, const std::string& path);
  Found by_name(const std::string& path);

  const Source& source_;
  std::string table_;
  fs::path root_;
  std::vector<Place> places_;
  remote::StatusCache statuses_;
  /// What `by_name` searches, if that is not the source.
  std::unique_ptr<Source> nearby_;
  std::unordered_multimap<std::string, std::size_t> by_stem_;
  /// For each archive, its members' positions.
  std::map<fs::path, std::unordered_map<std::string, std::size_t>> archives_;
};

}  // namespace swaflow::detail
