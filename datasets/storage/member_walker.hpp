#pragma once

#include <deque>
#include <stop_token>

#include <swaflow/datasets/storage/archive.hpp>
#include <swaflow/datasets/storage/file_type.hpp>
#include <swaflow/datasets/storage/raw_pairs.hpp>
#include <swaflow/datasets/storage/walk_filter.hpp>

namespace swaflow::detail {

/// Finds the images in one archive file, and in the archives inside it. For one thread at a time.
class MemberWalker {
 public:
  /// Throws BadItem if the file cannot be opened. `options` must outlive it.
  MemberWalker(const std::string& path, const WalkOptions& options);

  /// Reads members into memory, until the next would take them past `max_bytes`.
  void read_ahead(std::uint64_t max_bytes, const std::stop_token& stop);
  /// What was read ahead, and then the rest.
  std::optional<WalkEntry> next();
  [[nodiscard]] const WalkFilter::Counts& skipped() const { return filter_.counts(); }

 private:
  using Found = std::optional<WalkEntry>;

  struct Level {
    std::string name;
    std::unique_ptr<Archive> archive;
    /// Only its first bytes suggested an archive: it may be any compressed file.
    bool guessed = false;
  };

  const std::optional<Archive::Member>& peek();
  void step();
  Found visit(const Archive::Member& member);
  Found open(const Archive::Member& member, const std::string& name, FileType type);
  Found leave();
  Found count_skipped(const std::string& name, std::string_view kind);

  std::string path_;
  const WalkOptions& options_;
  WalkFilter filter_;
  RawPairs raw_pairs_;
  /// The outermost first.
  std::vector<Level> levels_;
  /// The member whose header has been read, and nothing else.
  std::optional<Archive::Member> upcoming_;
  std::deque<WalkEntry> ready_;
  /// Of all the entries so far.
  std::uint64_t bytes_ = 0;
};

}  // namespace swaflow::detail
