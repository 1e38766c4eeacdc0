#include <swaflow/model/mixture/columns.hpp>

#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/parallel_reduce.h>

#include <algorithm>

#include <swaflow/model/mixture/special.hpp>

namespace swaflow::ep {

using Range = tbb::blocked_range<std::size_t>;

Columns::Columns(const Table& table, std::span<const std::size_t> rows)
    : samples_(rows.size()), features_(table.columns()), values_(samples_ * features_ + lanes, 0.5F) {
  tbb::parallel_for(
      Range(0, features_, 32),
      [&](const Range& some) {
        for (std::size_t i = 0; i < samples_; ++i) {
          const std::span<const float> row = table[rows[i]];
          for (std::size_t l = some.begin(); l < some.end(); ++l) values_[l * samples_ + i] = row[l];
        }
      },
      tbb::simple_partitioner());
}

void Columns::read(std::size_t l, Block block, Logs& logs) const {
  const float* column = &values_[l * samples_ + block.first];
  each_lane(block.count, [column, x = logs.x.data(), rest = logs.rest.data()](std::size_t i) {
    x[i] = ln(column[i]) - jitter;
    rest[i] = ln(1.0 - column[i]) - jitter;
  });
}

void Columns::each_feature(Block block, const std::function<void(std::size_t, const Logs&)>& visit) const {
  tbb::parallel_for(Range(0, features_, std::max<std::size_t>(1, 1024 / padded(block.count))), [&](const Range& some) {
    Logs logs(block.count);
    for (std::size_t l = some.begin(); l < some.end(); ++l) {
      read(l, block, logs);
      visit(l, logs);
    }
  });
}

ByComponent Columns::sum_over_features(Block block, std::size_t components,
                                       const std::function<void(std::size_t, const Logs&, ByComponent&)>& add) const {
  constexpr std::size_t part_size = 512;
  ByComponent totals(components, Values(padded(block.count)));
  tbb::parallel_for(std::size_t{0}, block.count, part_size, [&](std::size_t offset) {
    const Block part{block.first + offset, std::min(part_size, block.count - offset)};
    const ByComponent sums = tbb::parallel_deterministic_reduce(
        Range(0, features_, 128), ByComponent(components, Values(padded(part.count))),
        [&](const Range& some, ByComponent so_far) {
          Logs logs(part.count);
          for (std::size_t l = some.begin(); l < some.end(); ++l) {
            read(l, part, logs);
            add(l, logs, so_far);
          }
          return so_far;
        },
        [](ByComponent left, const ByComponent& right) {
          for (std::size_t j = 0; j < left.size(); ++j) {
            std::ranges::transform(left[j], right[j], left[j].begin(), std::plus());
          }
          return left;
        });
    for (std::size_t j = 0; j < components; ++j) std::ranges::copy(sums[j], &totals[j][offset]);
  });
  return totals;
}

}  // namespace swaflow::ep
