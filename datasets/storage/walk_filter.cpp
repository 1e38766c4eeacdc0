#include <swaflow/datasets/storage/walk_filter.hpp>

#include <swaflow/datasets/storage/skip_rules.hpp>
#include <swaflow/datasets/tables/words.hpp>

namespace swaflow::detail {
namespace {

/// A million files may have a million extensions.
constexpr std::size_t most_extensions_counted = 30;

}  // namespace

std::string_view WalkFilter::reason_to_skip(std::string_view path, std::size_t first, bool is_input) const {
  for (std::size_t end = 0; first < path.size(); first = end + 1) {
    end = std::min(path.find('/', first), path.size());
    const std::string_view upto = path.substr(0, end);
    if (matches_any(options_.exclude_patterns, upto)) return "excluded";
    if ((!is_input || end == path.size()) && is_system_name(last_part(upto))) return "system";
    if (is_input || !options_.skip_copies) continue;
    if (const std::string_view kind = kind_of_copies(upto); !kind.empty()) return kind;
  }
  return {};
}

void WalkFilter::count(const std::string& name, std::string_view kind) {
  if (!options_.counts || options_.counts(name)) add(kind, 1);
}

void WalkFilter::add(std::string_view kind, std::uint64_t count) {
  const bool has_room = counts_.size() < most_extensions_counted || !kind.starts_with('.');
  const bool counted_apart = has_room || counts_.contains(std::string(kind));
  counts_[std::string(counted_apart && !kind.empty() && is_utf8(kind) ? kind : "other")] += count;
}

WalkEntry failed_entry(std::string name, const BadItem& cause) {
  return {.kind = WalkEntry::Kind::failure, .name = std::move(name), .status = cause.status(), .error = cause.what()};
}

}  // namespace swaflow::detail
