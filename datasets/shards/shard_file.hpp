#pragma once

#include <swaflow/datasets/shards/shard.hpp>

// One shard on disk. docs/data.md describes the format.
namespace swaflow::detail {

/// Where one row's pixels are, among all those of its shard.
struct StoredImage {
  std::uint64_t offset = 0;
  int height = 0;
  int width = 0;
  int channels = 0;
  /// `hash_pixels` of what is stored.
  std::uint64_t checksum = 0;
  /// That of its input in the source. Only the shards of a part store it.
  std::uint64_t place = 0;

  [[nodiscard]] std::uint64_t bytes() const { return std::uint64_t(height) * width * channels; }
};

/// All of a shard but its pixels.
struct ShardIndex {
  ShardInfo info{};
  std::uint64_t number = 0;
  /// The checksum of the shard before, which ties a split's shards together.
  std::uint64_t previous = 0;
  std::uint64_t consumed = 0;
  bool last = false;
  std::vector<Record> records{};
  std::vector<StoredImage> images{};

  /// Known once the file is read.
  std::uint64_t checksum = 0;
  std::uint64_t pixels_offset = 0;
};

/// Returns the shard's checksum.
std::uint64_t write_shard(const fs::path& path, const ShardIndex& index, std::span<const std::uint8_t> pixels);
ShardIndex read_shard_index(const fs::path& path);
/// An Error unless the shard follows `before` in its folder, or with null is the first there.
void require_next_shard(const fs::path& path, const ShardIndex& index, const ShardIndex* before);
/// Both of the above.
ShardIndex read_next_shard(const fs::path& path, const ShardIndex* before);
/// Checked against the image's checksum. Its offset is in the file.
cv::Mat read_pixels(const File& file, const StoredImage& image, const std::string& name);
/// The same from the whole content of the file at `path`.
cv::Mat copy_pixels(const fs::path& path, std::string_view content, const StoredImage& image, const std::string& name);
std::string shard_name(std::uint64_t number);

}  // namespace swaflow::detail
