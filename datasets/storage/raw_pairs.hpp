#pragma once

#include <cstdint>
#include <string>
#include <unordered_set>
#include <vector>

#include <swaflow/datasets/storage/walk_filter.hpp>

namespace swaflow::detail {

/// What such a RAW file is counted under.
inline constexpr const char* paired_raw = "paired RAW";

/// Finds the RAW files that are a second copy of a photo: "a.CR2" beside "a.jpg". A JPEG or HEIC file that the filter
/// leaves out does not count. Use one for each folder, archive or set of paths.
class RawPairs {
 public:
  RawPairs() = default;
  RawPairs(const std::vector<std::string>& paths, const WalkFilter& filter);

  [[nodiscard]] bool contains(const std::string& path) const;
  /// These list the folder or archive once more, when they meet its first RAW file.
  bool in_folder(const std::string& path, const WalkFilter& filter);
  bool in_archive(const std::string& archive, const std::string& path, const WalkFilter& filter);

 private:
  void add(const std::string& path, const WalkFilter& filter);

  /// The hashes of the JPEG and HEIC files' paths, less their extensions.
  std::unordered_set<std::uint64_t> stems_;
  bool is_listed_ = false;
};

}  // namespace swaflow::detail
