#pragma once

#include <swaflow/datasets/storage/walker.hpp>

namespace swaflow::detail {

/// Applies the options by which a walk leaves paths out, and counts those paths by kind.
class WalkFilter {
 public:
  using Counts = std::map<std::string, std::uint64_t>;

  explicit WalkFilter(const WalkOptions& options) : options_(options) {}

  /// What to count the path under, if it is left out. Its parts from `first` on have yet to be checked.
  [[nodiscard]] std::string_view reason_to_skip(std::string_view path, std::size_t first, bool is_input) const;
  /// Whether the caller of the walk skips it.
  [[nodiscard]] bool skips(const std::string& name) const { return options_.skip && options_.skip(name); }

  void count(const std::string& name, std::string_view kind);
  void add(std::string_view kind, std::uint64_t count);
  [[nodiscard]] const Counts& counts() const { return counts_; }

 private:
  const WalkOptions& options_;
  Counts counts_;
};

WalkEntry failed_entry(std::string name, const BadItem& cause);
/// "c.jpg" for "a/b/c.jpg".
inline std::string_view last_part(std::string_view path) { return path.substr(path.rfind('/') + 1); }

}  // namespace swaflow::detail
