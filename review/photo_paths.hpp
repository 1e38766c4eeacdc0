#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include <swaflow/core/files.hpp>
#include <swaflow/datasets/layouts/path_cells.hpp>
#include <swaflow/datasets/video/frame_name.hpp>

namespace swaflow::review {

/// A page of an image or a frame of a video, in a file or in an archive.
struct PhotoFile {
  fs::path file{};
  /// The name inside the archive, if `file` is one.
  std::string member{};
  int page = 0;
  std::optional<Milliseconds> time{};
};

/// Nothing if the path leads to no file. Archives are not opened.
std::optional<PhotoFile> locate_photo(const fs::path& path);

/// The file or folder that a cell names, in any of its spellings, from the first of the `bases` that has it.
/// Otherwise, where it would be in the first.
fs::path path_in_cell(const std::string& cell, const std::vector<fs::path>& bases);

/// How the cells of one label file lead to its photos.
struct PhotoPaths {
  /// The folder in which `label` ran, as far as the photos tell. It is absolute.
  fs::path base{};
  detail::Spelling spelling = detail::path_spellings().front();
  /// Some of the photos that were tried exist.
  bool found = false;

  /// Tries a sample of the cells from `root`; or without one, from the label file's folder, the current one and those
  /// above the first.
  static PhotoPaths of(const std::vector<std::string_view>& cells, const fs::path& label_file, const fs::path& root);

  /// The path as `label` was given it.
  [[nodiscard]] std::string name(std::string_view cell) const { return spelling(std::string(cell)); }
  /// Where the photo may be read. Empty for a URL on another server than `base`.
  [[nodiscard]] fs::path path(std::string_view cell) const;
  /// What tells it from other photos, whether or not it may be read.
  [[nodiscard]] fs::path full_name(std::string_view cell) const;
};

/// Gives the same text for all the paths of one photo, with few calls to the file system.
class PhotoKeys {
 public:
  std::string operator()(const fs::path& path);

 private:
  std::unordered_map<std::string, std::string> folders_;
};

/// What follows the last '/'.
inline std::string_view last_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }
/// Up to and with the last '/'.
inline std::string_view folder_name(std::string_view path) { return path.substr(0, path.rfind('/') + 1); }

}  // namespace swaflow::review
