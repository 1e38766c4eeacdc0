#include <atomic>
#include <thread>

#include <swaflow/core/prefetcher.hpp>
#include <swaflow/tests/support.hpp>

namespace swaflow::test {
namespace {

TEST(Prefetcher, RunsTasksAtOnceAndKeepsTheirOrder) {
  constexpr int count = 8;
  // Each task waits for the one after it, so they end last to first.
  std::atomic<int> turn = count - 1;
  Prefetcher<std::vector<int>> results;
  for (int task = 0; task < count; ++task) {
    results.push([&turn, task](const std::stop_token&) {
      for (int now = turn; now != task; now = turn) turn.wait(now);
      --turn;
      turn.notify_all();
      return std::vector(100, task);
    });
  }
  for (int task = 0; task < count; ++task) EXPECT_EQ(results.pop(), std::vector(100, task));
  EXPECT_EQ(results.size(), 0);
}

TEST(Prefetcher, ThrowsInTheFailedTasksPlace) {
  Prefetcher<int> results;
  for (int task = 0; task < 3; ++task) {
    results.push([task](const std::stop_token&) { return task == 1 ? throw Error("unlucky") : task; });
  }
  EXPECT_EQ(results.pop(), 0);
  EXPECT_EQ(message_of([&] { return results.pop(); }), "unlucky");
  EXPECT_EQ(results.pop(), 2);
}

TEST(Prefetcher, StopsAndWaitsForTheTasksThatAreLeft) {
  std::vector<int> ended(4);
  {
    Prefetcher<int> results;
    for (int& flag : ended) {
      results.push([&flag](const std::stop_token& stop) {
        while (!stop.stop_requested()) std::this_thread::yield();
        return ++flag;
      });
    }
  }
  EXPECT_THAT(ended, testing::Each(1));
}

}  // namespace
}  // namespace swaflow::test
