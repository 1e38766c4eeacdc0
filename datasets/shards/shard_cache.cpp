#include <swaflow/datasets/shards/shard_cache.hpp>

#include <fcntl.h>

#include <format>
#include <map>
#include <set>

#include <swaflow/core/stop_scope.hpp>
#include <swaflow/core/url.hpp>
#include <swaflow/datasets/remote/remote_file.hpp>
#include <swaflow/datasets/remote/requests.hpp>

namespace swaflow::detail {
namespace {

constexpr const char* area = "shards";
constexpr double default_gigabytes = 50;
/// More than any disk has.
constexpr double most_gigabytes = 1e9;
constexpr std::size_t downloads_in_flight = 4;
constexpr std::chrono::milliseconds lock_poll{10};

/// The copies that this process reads. Never destroyed, since a graph may still be running as the process ends.
struct InUse {
  static InUse& shared() {
    static auto* const in_use = new InUse;
    return *in_use;
  }

  bool contains(const fs::path& copy) {
    const std::lock_guard lock(mutex);
    return copies.contains(copy);
  }

  std::mutex mutex;
  std::multiset<fs::path> copies;
};

/// Other processes share the cache.
File wait_for_lock(const fs::path& folder) {
  File lock(folder / folder_lock_name, O_RDWR | O_CREAT);
  while (!lock.try_lock()) {
    if (StopScope::token().stop_requested()) throw WaitStopped();
    std::this_thread::sleep_for(lock_poll);
  }
  return lock;
}

/// A draft is locked for as long as its download lasts.
bool is_removable(const fs::path& file) {
  if (file.extension() == ".partial") return File(file, O_RDWR).try_lock();
  return file.extension() == ".h5" && !InUse::shared().contains(file);
}

/// False if `bytes` more do not fit. The cache also leaves as much of its disk free as it takes.
bool make_room(const fs::path& folder, std::uint64_t bytes, std::uint64_t limit) {
  std::uint64_t used = 0;
  std::uint64_t removable = 0;
  std::multimap<fs::file_time_type, std::pair<fs::path, std::uint64_t>> oldest_first;
  for (const fs::directory_entry& file : fs::directory_iterator(folder)) {
    const std::uint64_t size = file.file_size();
    used += size;
    if (!is_removable(file.path())) continue;
    removable += size;
    oldest_first.emplace(file.last_write_time(), std::pair(file.path(), size));
  }
  limit = std::min<std::uint64_t>(limit, (used + fs::space(folder).available) / 2);
  if (used - removable + bytes > limit) return false;
  for (auto file = oldest_first.begin(); used + bytes > limit; ++file) {
    fs::remove(file->second.first);
    used -= file->second.second;
  }
  return true;
}

cv::Mat fetch_pixels(const std::string& url, const StoredImage& image, const std::string& name) try {
  remote::RangeReply reply = remote::get_range(url, image.offset, image.bytes());
  if (reply.whole) return read_pixels(*reply.whole, image, name);
  if (reply.bytes.size() == image.bytes()) {
    cv::Mat pixels(image.height, image.width, CV_8UC(image.channels));
    std::ranges::copy(reply.bytes, pixels.data);
    if (hash_pixels(pixels) == image.checksum) return pixels;
  }
  throw Error(url, ": the pixels of ", name, " are damaged. Copy the shard again, or pack the data again.");
} catch (const BadItem& fault) {
  throw Error(url, ": ", fault.what(), " Check the shard and your access to it, then run the same command again.");
}

}  // namespace

ShardCache::ShardCache(const std::vector<Source>& sources)
    : limit_(std::min(remote::number_variable("SWAFLOW_CACHE_GB", default_gigabytes), most_gigabytes) * 1e9) {
  const fs::path folder = cache_folder() / area;
  const std::lock_guard lock(InUse::shared().mutex);
  for (const Source& source : sources) {
    const Shard& shard = shards_.emplace_back(source.url, folder / std::format("{:016x}.h5", source.checksum));
    InUse::shared().copies.insert(shard.copy);
    std::error_code not_cached;
    fs::last_write_time(shard.copy, fs::file_time_type::clock::now(), not_cached);
  }
}

ShardCache::~ShardCache() {
  for (std::jthread& downloader : downloaders_) downloader.request_stop();
  downloaders_.clear();
  InUse& in_use = InUse::shared();
  const std::lock_guard lock(in_use.mutex);
  for (const Shard& shard : shards_) in_use.copies.erase(in_use.copies.find(shard.copy));
}

cv::Mat ShardCache::pixels(std::size_t index, const StoredImage& image, const std::string& name) {
  if (image.bytes() == 0) return {};
  Shard& shard = shards_[index];
  if (std::error_code failure; fs::exists(shard.copy, failure)) {
    try {
      return read_pixels(File(shard.copy, O_RDONLY), image, name);
    } catch (const Error&) {
      if (fs::remove(shard.copy, failure)) shard.is_requested = false;
    }
  }
  request(shard);
  return fetch_pixels(shard.url, image, name);
}

void ShardCache::request(Shard& shard) {
  if (shard.is_requested.exchange(true)) return;
  const std::lock_guard lock(mutex_);
  requests_.push_back(&shard);
  if (downloaders_.size() < downloads_in_flight) {
    downloaders_.emplace_back([this](const std::stop_token& stop) { download_requested(stop); });
  }
  has_requests_.notify_one();
}

void ShardCache::download_requested(const std::stop_token& stop) {
  const StopScope scope(stop);
  std::unique_lock lock(mutex_);
  while (has_requests_.wait(lock, stop, [&] { return !requests_.empty(); }) && !stop.stop_requested()) {
    Shard& shard = *requests_.front();
    requests_.pop_front();
    lock.unlock();
    download(shard);
    lock.lock();
  }
}

void ShardCache::download(const Shard& shard) const try {
  remote::RemoteFile source(shard.url);
  const fs::path folder = make_cache_folder(area);
  std::optional<AtomicFile> copy;
  {
    const File lock = wait_for_lock(folder);
    if (fs::exists(shard.copy) || !make_room(folder, source.info().size, limit_)) return;
    copy.emplace(shard.copy);
    // Others then count all of it.
    copy->file().truncate(source.info().size);
  }
  source.copy_to(copy->file());
  const File lock = wait_for_lock(folder);
  copy->commit();
} catch (const std::exception&) {
  // Another process is downloading it, or the disk is full. The reads report any fault of the server's.
  return;
}

}  // namespace swaflow::detail
