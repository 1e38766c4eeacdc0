#pragma once

#include <swaflow/datasets/division.hpp>
#include <swaflow/nodes/sources/file_source.hpp>
#include <swaflow/nodes/sources/shard_reader.hpp>

namespace swaflow {

/// What a walk has met.
struct ListingDigest {
  /// The inputs of all the parts, and a hash of their names in order. Parts that agree on it have left nothing out.
  /// Where parts divide by archive, an archive is one input.
  std::uint64_t count = 0;
  std::uint64_t hash = 0;
  /// This part's files and folders that were skipped, by kind.
  std::map<std::string, std::uint64_t> skipped{};
};

/// A Walker whose entries are FileInputs, and which opens shards.
class InputReader {
 public:
  /// Asked about each member of an archive and row of a shard. For false, it comes without its content.
  /// A member has no index yet. With `WalkOptions::read_ahead`, it is called from several threads.
  using Wants = std::function<bool(const FileInput&)>;

  /// With a part, it lists every input and gives only that part's.
  InputReader(std::vector<std::string> paths, WalkOptions options, std::optional<Part> part, Wants wants,
              Division division = Division::images);
  InputReader(const InputReader&) = delete;
  InputReader& operator=(const InputReader&) = delete;

  std::optional<FileInput> next();
  [[nodiscard]] ListingDigest digest() const { return {count_, hash_, walker_.skipped()}; }

 private:
  [[nodiscard]] WalkOptions narrowed(WalkOptions options) const;
  [[nodiscard]] bool owns(const std::string& name) const { return !part_ || part_->owns(name); }
  void count(const std::string& name);
  void open_shard(WalkEntry& entry);
  std::optional<FileInput> next_row();
  [[nodiscard]] std::uint64_t last_index() const;
  [[nodiscard]] FileInput input_of(WalkEntry entry, std::uint64_t index) const;

  std::optional<Part> part_;
  Division division_;
  Wants wants_;
  std::uint64_t max_bytes_;
  Walker walker_;
  std::optional<ShardReader> shard_;
  std::size_t row_ = 0;
  std::uint64_t count_ = 0, hash_ = 0;
  /// Where an archive is one input: how many of its entries have been given.
  std::uint64_t members_ = 0;
};

}  // namespace swaflow
