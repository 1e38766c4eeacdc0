// trivial_nodes swaflow|tbb: the rate of numbers through ten stages that each add one.
#include <chrono>
#include <iostream>
#include <ranges>

#include <oneapi/tbb/info.h>
#include <oneapi/tbb/parallel_pipeline.h>

#include <swaflow/pipeline/pipeline.hpp>

namespace {

constexpr std::int64_t count = 1'000'000;
constexpr int stages = 10;
constexpr auto add_one = [](std::int64_t number) { return number + 1; };

std::int64_t with_swaflow() {
  std::int64_t sum = 0;
  swaflow::Graph graph;
  auto flow = graph.source(std::views::iota(std::int64_t{0}, count));
  for (int stage = 0; stage < stages; ++stage) flow = flow | add_one;
  flow | swaflow::sink("sum", [&](std::int64_t number) { sum += number; });
  graph.run();
  return sum;
}

std::int64_t with_tbb() {
  std::int64_t sum = 0;
  std::int64_t next = 0;
  auto chain = tbb::make_filter<void, std::int64_t>(tbb::filter_mode::serial_in_order, [&](tbb::flow_control& control) {
    if (next == count) control.stop();
    return next++;
  });
  for (int stage = 0; stage < stages; ++stage) {
    chain = chain & tbb::make_filter<std::int64_t, std::int64_t>(tbb::filter_mode::parallel, add_one);
  }
  const auto total = [&](std::int64_t number) { sum += number; };
  tbb::parallel_pipeline(8 * tbb::info::default_concurrency(),
                         chain & tbb::make_filter<std::int64_t, void>(tbb::filter_mode::serial_in_order, total));
  return sum;
}

}  // namespace

int main(int words, char** line) {
  const auto start = std::chrono::steady_clock::now();
  const std::int64_t sum = words > 1 && std::string_view(line[1]) == "tbb" ? with_tbb() : with_swaflow();
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  std::cout << count / time.count() << "\n";
  return sum == count * (count - 1) / 2 + stages * count ? 0 : 1;
}
