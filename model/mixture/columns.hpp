#pragma once

#include <functional>

#include <swaflow/model/mixture/lanes.hpp>
#include <swaflow/model/mixture/table.hpp>

namespace swaflow::ep {

/// Consecutive samples.
struct Block {
  std::size_t first = 0, count = 0;
};

/// ln(x) and ln(1 - x) of one feature, padded to whole lanes.
struct Logs {
  Values x, rest;

  explicit Logs(std::size_t count) : x(padded(count)), rest(padded(count)) {}
};

/// For each component, one value a sample.
using ByComponent = std::vector<Values>;

/// Taken off both logarithms, as if the data had this much noise. Otherwise a constant feature has no finite best fit.
inline constexpr double jitter = 1e-8;

/// Some rows of a table, stored feature by feature: the loops over samples are the vectorised ones.
class Columns {
 public:
  Columns(const Table& table, std::span<const std::size_t> rows);

  [[nodiscard]] std::size_t samples() const { return samples_; }
  [[nodiscard]] std::size_t features() const { return features_; }
  [[nodiscard]] Block all() const { return {0, samples_}; }
  [[nodiscard]] double at(std::size_t i, std::size_t l) const { return values_[l * samples_ + i]; }

  /// Calls `visit(l, logs)` for every feature, in parallel.
  void each_feature(Block block, const std::function<void(std::size_t, const Logs&)>& visit) const;

  /// Calls `add(l, logs, sums)` for every feature and for parts of the block, in parallel, to add its terms to
  /// `components` sums a sample. The order of the additions depends on the number of features alone.
  [[nodiscard]] ByComponent sum_over_features(
      Block block, std::size_t components,
      const std::function<void(std::size_t, const Logs&, ByComponent&)>& add) const;

 private:
  void read(std::size_t l, Block block, Logs& logs) const;

  std::size_t samples_, features_;
  std::vector<float> values_;
};

}  // namespace swaflow::ep
