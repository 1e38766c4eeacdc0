#pragma once

#include <atomic>
#include <future>

#include <swaflow/datasets/shards/shard_file.hpp>

namespace swaflow::detail {

/// A split with no more pixels than this is held in memory once its reads prove slow.
inline constexpr std::uint64_t max_held_split_bytes = 256 << 20;

/// Whether the reads of a few images wait for storage. They are drawn anew each time, since those of an earlier call
/// would be in the page cache.
bool has_slow_reads(const ShardSet& shards);

/// Reads the images in a split's shards. Safe from any thread.
///
/// Even when reads overlap, waiting for one costs a good part of what loading a small face does. So on slow storage a
/// small split is read a whole shard at a time.
class ShardPixels {
 public:
  /// `bytes` is the size of all the split's images.
  ShardPixels(const std::vector<fs::path>& files, std::uint64_t bytes);

  /// As `read_pixels`.
  [[nodiscard]] cv::Mat read(std::size_t file, const StoredImage& image, const std::string& name) const;

 private:
  [[nodiscard]] cv::Mat read_from_file(std::size_t file, const StoredImage& image, const std::string& name) const;

  std::vector<fs::path> files_;
  std::vector<File> open_;
  /// Of a small split: each file's content, which is read when it is first asked for.
  std::vector<std::shared_future<std::string>> contents_;
  /// In a row.
  mutable std::atomic<int> slow_reads_ = 0;
};

}  // namespace swaflow::detail
