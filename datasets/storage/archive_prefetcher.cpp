#include <swaflow/datasets/storage/archive_prefetcher.hpp>

#include <algorithm>
#include <utility>

namespace swaflow::detail {
namespace {

/// Photos hardly compress, but small ones have the weight of their entries to add. What does not fit is read later.
constexpr std::uint64_t expected_expansion = 2;
constexpr std::uint64_t spare_bytes = 1 << 20;

std::optional<std::uint64_t> size_of(const std::string& path) try {
  return status_of(path).size;
} catch (const BadItem&) {
  return {};  // The walk meets the fault when it opens the archive.
}

}  // namespace

bool ArchivePrefetcher::start(const std::string& path) {
  const std::uint64_t room = options_.read_ahead.bytes - reserved_;
  const std::optional<std::uint64_t> size = size_of(path);
  if (!size || *size >= room) return false;
  const std::uint64_t allowance = std::min(room, expected_expansion * *size + spare_bytes);
  walkers_.push([path, allowance, &options = options_](const std::stop_token& stop) {
    auto walker = std::make_unique<MemberWalker>(path, options);
    walker->read_ahead(allowance, stop);
    return walker;
  });
  allowances_.push_back(allowance);
  reserved_ += allowance;
  return true;
}

std::unique_ptr<MemberWalker> ArchivePrefetcher::take() {
  release();
  taken_allowance_ = allowances_.front();
  allowances_.pop_front();
  return walkers_.pop();
}

void ArchivePrefetcher::release() { reserved_ -= std::exchange(taken_allowance_, 0); }

}  // namespace swaflow::detail
