#include <swaflow/datasets/remote/local_copy.hpp>

#include <fcntl.h>

#include <ranges>
#include <thread>

#include <swaflow/core/stop_scope.hpp>
#include <swaflow/core/url.hpp>
#include <swaflow/datasets/remote/object_group.hpp>
#include <swaflow/datasets/remote/remote_file.hpp>
#include <swaflow/datasets/remote/requests.hpp>
#include <swaflow/datasets/storage/path_text.hpp>
#include <swaflow/datasets/tables/words.hpp>

namespace swaflow {
namespace {

using namespace remote;

constexpr const char* area = "copies";
constexpr std::chrono::weeks unused_lifetime{1};
constexpr std::chrono::milliseconds lock_poll{100};
constexpr std::size_t downloads_in_flight = 8;

std::vector<ObjectInfo> objects_at(const std::string& url) {
  const bool has_side_files = detail::among(fs::path(url).extension().native(), ".csv .jsonl .parquet");
  // Whoever may read a file need not be allowed to list its folder.
  if (!is_bucket_url(url) || (!has_side_files && storage().stat(url).type == FileStatus::Type::file)) {
    return {RemoteFile(url, 1).info()};
  }
  const ObjectGroup group(url);
  const ObjectGroup::Objects listed = group.list();
  if (listed.contains(group.record_name())) {
    throw Error(url, " is being written, or its run was cut off. Wait for that run, or start it again.");
  }
  if (listed.empty()) throw missing_object();
  const auto objects = listed | std::views::values;
  return {objects.begin(), objects.end()};
}

void remove_unused_copies(const fs::path& folder) {
  std::error_code gone;
  for (const fs::path& entry : fs::directory_iterator(folder, gone)) {
    const auto used = fs::last_write_time(entry, gone);
    if (!gone && fs::file_time_type::clock::now() - used > unused_lifetime) fs::remove_all(entry, gone);
  }
}

/// The ranks of a machine all want the same copy.
File wait_for_lock(const fs::path& entry) {
  make_folders(entry);
  File lock(entry / folder_lock_name, O_RDWR | O_CREAT);
  while (!lock.try_lock()) {
    if (StopScope::token().stop_requested()) throw WaitStopped();
    std::this_thread::sleep_for(lock_poll);
  }
  return lock;
}

}  // namespace

fs::path local_copy(const fs::path& path) try {
  if (!is_url(path.native())) return path;
  std::string url = without_secrets(path);
  if (is_bucket_url(url) && url.ends_with('/')) url.pop_back();
  const std::vector<ObjectInfo> objects = objects_at(url);
  std::string versions;
  for (const ObjectInfo& object : objects)
    versions += cat(object.url, " ", object.size, " ", object.modified, " ", object.etag, "\n");

  remove_unused_copies(make_cache_folder(area));
  const fs::path entry = cache_entry(area, hash_text(versions));
  const File lock = wait_for_lock(entry);
  fs::last_write_time(entry, fs::file_time_type::clock::now());
  const auto fetch = [&](std::size_t i) {
    const fs::path copy = path_in_entry(entry, objects[i].url);
    // A size alone does not tell two models apart.
    const bool has_version = !objects[i].etag.empty() || objects[i].modified != 0;
    if ((has_version && fs::exists(copy)) || download(objects[i].url, copy) == objects[i]) return;
    fs::remove(copy);
    throw Error(objects[i].url, " changed while it was being read. Run the same command again.");
  };
  in_parallel(objects.size(), fetch, downloads_in_flight);
  return path_in_entry(entry, url);
} catch (const BadItem& fault) {
  throw Error(without_secrets(path), ": ", fault.what());
}

void remove_local_copy(const fs::path& copy) {
  if (!is_url(with_urls(copy))) return;
  const fs::path folder = cache_folder() / area;
  const fs::path entry = *copy.lexically_relative(folder).begin();
  if (entry != "..") fs::remove_all(folder / entry);
}

}  // namespace swaflow
