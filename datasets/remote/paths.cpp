#include <swaflow/datasets/remote/paths.hpp>

#include <fnmatch.h>

#include <algorithm>

#include <swaflow/datasets/remote/remote_file.hpp>
#include <swaflow/datasets/remote/requests.hpp>

namespace swaflow {
namespace {

/// Some ten million lines of a table or a list.
constexpr std::uint64_t largest_whole_file = std::uint64_t{2} << 30;

std::optional<FileStatus> status_unless_missing(const fs::path& url) try {
  return detail::status_of(url);
} catch (const BadItem& fault) {
  if (remote::is_missing(fault)) return std::nullopt;
  throw Error(url, ": ", fault.what());
}

}  // namespace

std::optional<FileStatus> find_status(const fs::path& path) try {
  return detail::status_of(path);
} catch (const BadItem&) {
  return std::nullopt;
}

bool path_exists(const fs::path& path) {
  return is_url(path.native()) ? status_unless_missing(path).has_value() : fs::exists(path);
}

bool is_folder(const fs::path& path) {
  if (!is_url(path.native())) return fs::is_directory(path);
  if (!is_bucket_url(path.native())) return false;
  const std::optional<FileStatus> status = status_unless_missing(path);
  return status && status->type == FileStatus::Type::folder;
}

std::vector<fs::path> folder_entries(const fs::path& folder) {
  std::vector<fs::path> paths;
  if (is_url(folder.native()) && !is_bucket_url(folder.native())) return paths;
  const auto add = [&](std::string_view name, unsigned char /*type*/) {
    paths.emplace_back((folder / "").native() + std::string(name));
    return true;
  };
  try {
    storage_for(folder.native()).list(folder, add);
  } catch (const BadItem& fault) {
    throw Error(folder, ": cannot list this folder: ", fault.what());
  } catch (const std::system_error& failure) {
    if (failure.code() == std::errc::no_such_file_or_directory || failure.code() == std::errc::not_a_directory)
      return {};
    throw Error(folder, ": cannot list this folder: ", failure.code().message(), ".");
  }
  return paths;
}

std::string read_whole_file(const fs::path& path) try {
  if (!is_url(path.native())) return read_file(path);
  remote::RemoteFile file(path);
  if (file.info().size > largest_whole_file) throw detail::too_large(largest_whole_file);
  return std::move(file).read();
} catch (const BadItem& fault) {
  throw Error(path, ": ", fault.what());
}

std::vector<fs::path> expand_wildcards(const fs::path& path) {
  const std::string pattern = path.filename();
  if (!is_bucket_url(path.native()) || pattern.find_first_of("*?[") == std::string::npos) return {path};
  std::vector<fs::path> paths = folder_entries(path.parent_path());
  std::erase_if(paths, [&](const fs::path& found) {
    return found.filename() != pattern && ::fnmatch(pattern.c_str(), found.filename().c_str(), FNM_PERIOD) != 0;
  });
  if (paths.empty()) throw Error(path, ": nothing matches this pattern.");
  std::ranges::sort(paths);
  return paths;
}

fs::path normal_path(const fs::path& path) {
  const std::string origin(origin_of(path.native()));
  return origin + fs::path(path.native().substr(origin.size())).lexically_normal().native();
}

fs::path path_from(const fs::path& base, const std::string& name) {
  if (is_url(name)) {
    if (!is_url(base.native())) return {};
    const std::string url = without_secrets(name);
    return origin_of(url) == origin_of(base.native()) ? url : "";
  }
  if (!is_url(base.native())) return base / name;
  if (name.starts_with('/')) return {};
  const bool has_dots = ('/' + name).find("/./") != std::string::npos || ('/' + name).find("/../") != std::string::npos;
  return without_secrets(has_dots ? normal_path(base / name) : base / name);
}

}  // namespace swaflow
