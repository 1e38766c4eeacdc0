#include <swaflow/datasets/storage/source_watch.hpp>

#include <swaflow/core/url.hpp>
#include <swaflow/datasets/storage/storage.hpp>

namespace swaflow {
namespace {

/// Each costs a round trip to the storage, and a list may name millions.
constexpr std::size_t most_folders_at_a_depth = 64;

/// "a" and "a/b" for "a/b/c.jpg". None for a URL: a server that goes away fails its requests.
std::vector<std::string_view> folders_above(std::string_view path) {
  std::vector<std::string_view> folders;
  if (is_url(path)) return folders;
  for (auto slash = path.find('/', 1); slash != std::string_view::npos; slash = path.find('/', slash + 1)) {
    folders.push_back(path.substr(0, slash));
  }
  return folders;
}

void require_entries(const std::string& folder) {
  if (!detail::has_entries(folder)) throw source_lost(folder);
}

}  // namespace

Error source_lost(const std::string& source) {
  return Error(source, " went away, or can no longer be read. Check the drive and your access to it, then run the ",
               "same command again. If it is gone for good, leave it out of the inputs.");
}

void require_folder_of(const std::string& path) {
  const std::vector<std::string_view> folders = folders_above(path);
  if (!folders.empty()) require_entries(std::string(folders.back()));
}

void SourceWatch::expect(const std::string& path) {
  const std::vector<std::string_view> above = folders_above(path);
  const std::lock_guard lock(mutex_);
  if (folders_.size() < above.size()) folders_.resize(above.size());
  for (std::size_t depth = 0; depth < above.size(); ++depth) {
    auto& known = folders_[depth];
    if (known.size() == most_folders_at_a_depth || known.contains(above[depth])) continue;
    const std::string folder(above[depth]);
    known[folder] = detail::has_entries(folder);
  }
}

void SourceWatch::add_success(const std::string& path) {
  const std::lock_guard lock(mutex_);
  last_read_ = path;
}

void SourceWatch::require_source_of(const std::string& path) const {
  const std::vector<std::string_view> above = folders_above(path);
  std::string nearest;
  std::unique_lock lock(mutex_);
  for (std::size_t depth = 0; depth < std::min(above.size(), folders_.size()); ++depth) {
    const auto known = folders_[depth].find(above[depth]);
    if (known != folders_[depth].end() && known->second) nearest = known->first;
  }
  const std::string last_read = last_read_;
  lock.unlock();

  if (!nearest.empty()) require_entries(nearest);
  // Folders may stay while their files are lost: links into another drive, or files that all lost their permissions.
  try {
    if (!last_read.empty()) static_cast<void>(detail::InputFile(last_read));
  } catch (const BadItem&) {
    throw source_lost(last_read);
  }
}

}  // namespace swaflow
