#pragma once

#include <swaflow/core/prefetcher.hpp>
#include <swaflow/datasets/storage/member_walker.hpp>

namespace swaflow::detail {

/// Reads the archives that a walk is coming to, side by side, within the limits of `WalkOptions::read_ahead`.
///
/// Members must leave in order, so an archive that was read only in part would still be finished by one thread.
/// Memory therefore goes to whole archives, in their order.
class ArchivePrefetcher {
 public:
  /// `options` must outlive it.
  explicit ArchivePrefetcher(const WalkOptions& options) : options_(options) {}

  [[nodiscard]] bool is_full() const { return std::ssize(walkers_) >= options_.read_ahead.archives; }
  /// False if the archive does not fit in the memory that is left.
  bool start(const std::string& path);
  /// The oldest that was started. Throws as MemberWalker's constructor does.
  std::unique_ptr<MemberWalker> take();
  /// Call it when the archive that `take` gave is used up. A second call does nothing.
  void release();

 private:
  const WalkOptions& options_;
  /// For each of `walkers_`.
  std::deque<std::uint64_t> allowances_;
  std::uint64_t taken_allowance_ = 0;
  std::uint64_t reserved_ = 0;
  Prefetcher<std::unique_ptr<MemberWalker>> walkers_;
};

}  // namespace swaflow::detail
