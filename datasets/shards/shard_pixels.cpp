#include <swaflow/datasets/shards/shard_pixels.hpp>

#include <fcntl.h>

#include <chrono>
#include <random>

namespace swaflow::detail {
namespace {

using Clock = std::chrono::steady_clock;

/// Shards past this many are opened for each read, so that a large set does not use up the process's descriptors.
constexpr std::size_t max_open = 128;
/// A read from the page cache takes much less than this, and a nanosecond for each byte.
constexpr std::chrono::microseconds slow_latency{200};
/// One slow read may only have been preempted.
constexpr int slow_reads_to_hold = 8;
/// Storage is slow if so many of the reads in a trial are.
constexpr int trial_reads = 16, slow_reads_in_trial = 4;

bool was_slow(Clock::time_point began, std::uint64_t bytes) {
  return Clock::now() - began > slow_latency + std::chrono::nanoseconds(bytes);
}

std::string read_whole(const fs::path& path) {
  const File file(path, O_RDONLY);
  std::string content(file.size(), 0);
  file.read_at(0, std::as_writable_bytes(std::span(content)));
  return content;
}

}  // namespace

bool has_slow_reads(const ShardSet& shards) {
  std::random_device random;
  int slow = 0;
  for (int read = 0; read < trial_reads && slow < slow_reads_in_trial; ++read) {
    const std::size_t row = random() % shards.size();
    const auto began = Clock::now();
    const cv::Mat pixels = shards.pixels(row);
    if (was_slow(began, pixels.total() * pixels.elemSize())) ++slow;
  }
  return slow == slow_reads_in_trial;
}

ShardPixels::ShardPixels(const std::vector<fs::path>& files, std::uint64_t bytes) : files_(files) {
  for (const fs::path& path : files) {
    if (open_.size() < max_open) open_.emplace_back(path, O_RDONLY);
    if (bytes <= max_held_split_bytes) contents_.emplace_back(std::async(std::launch::deferred, read_whole, path));
  }
}

cv::Mat ShardPixels::read(std::size_t file, const StoredImage& image, const std::string& name) const {
  if (contents_.empty() || image.bytes() == 0) return read_from_file(file, image, name);
  if (slow_reads_ >= slow_reads_to_hold) return copy_pixels(files_[file], contents_[file].get(), image, name);
  const auto began = Clock::now();
  cv::Mat pixels = read_from_file(file, image, name);
  if (was_slow(began, image.bytes())) {
    ++slow_reads_;
  } else if (slow_reads_ > 0) {
    // Only then, since every core would otherwise write to one cache line for each image.
    slow_reads_ = 0;
  }
  return pixels;
}

cv::Mat ShardPixels::read_from_file(std::size_t file, const StoredImage& image, const std::string& name) const {
  if (file < open_.size()) return read_pixels(open_[file], image, name);
  return read_pixels(File(files_[file], O_RDONLY), image, name);
}

}  // namespace swaflow::detail
