#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include <swaflow/datasets/shards/shard_file.hpp>

namespace swaflow::detail {

/// Reads the pixels of shards that are URLs. The first read of a shard starts its download into the cache, and until
/// that has ended each image is a request of its own. Safe from any thread.
///
/// The cache holds up to SWAFLOW_CACHE_GB. Shards that this process does not use make room, oldest first. Those that
/// still do not fit stay remote: a shuffled epoch reads them all, so replacing one by another would gain nothing.
class ShardCache {
 public:
  struct Source {
    std::string url;
    /// That of its index, which names the copy.
    std::uint64_t checksum = 0;
  };

  explicit ShardCache(const std::vector<Source>& sources);
  ShardCache(const ShardCache&) = delete;
  ShardCache& operator=(const ShardCache&) = delete;
  ~ShardCache();

  /// As `read_pixels`. A copy that fails the check is removed, and downloaded again.
  cv::Mat pixels(std::size_t index, const StoredImage& image, const std::string& name);

 private:
  struct Shard {
    std::string url;
    fs::path copy;
    /// Its download is queued, under way or given up.
    std::atomic<bool> is_requested = false;
  };

  void request(Shard& shard);
  void download_requested(const std::stop_token& stop);
  void download(const Shard& shard) const;

  std::uint64_t limit_;
  std::deque<Shard> shards_;
  std::mutex mutex_;
  std::condition_variable_any has_requests_;
  std::deque<Shard*> requests_;
  std::vector<std::jthread> downloaders_;
};

}  // namespace swaflow::detail
