#pragma once

#include <optional>
#include <vector>

#include <swaflow/core/url.hpp>
#include <swaflow/datasets/storage/storage.hpp>

// What std::filesystem does, for a path that may be a URL.
namespace swaflow {

/// Nothing if the path is missing or forbidden.
std::optional<FileStatus> find_status(const fs::path& path);
/// These two throw for a path that is forbidden.
bool path_exists(const fs::path& path);
bool is_folder(const fs::path& path);
/// The paths in a folder, in any order. None if there is no such folder.
std::vector<fs::path> folder_entries(const fs::path& folder);
/// As `read_file`.
std::string read_whole_file(const fs::path& path);
/// As a shell would, for the last part of an s3:// path. Any other path stands for itself.
std::vector<fs::path> expand_wildcards(const fs::path& path);
/// Without "." and "..".
fs::path normal_path(const fs::path& path);

/// Where a name that was found in a file leads from `base`, which the user gave. A file must not choose what is
/// contacted, so from a URL it leads only to that server or bucket, and from a local folder to no URL. Empty otherwise.
fs::path path_from(const fs::path& base, const std::string& name);

}  // namespace swaflow
