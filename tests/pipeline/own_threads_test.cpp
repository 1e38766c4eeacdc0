// Nodes with several threads of their own, and the profiler of serial work.
#include <ctime>
#include <latch>
#include <set>
#include <thread>

#include <swaflow/pipeline/pipeline.hpp>
#include <swaflow/pipeline/serial_profiler.hpp>
#include <swaflow/tests/support.hpp>

namespace swaflow::test {
namespace {

using Number = std::uint64_t;

constexpr int own_threads = 20;
constexpr Number entries = 3000;

/// It asks for its threads once it has opened. Its first fetches end only if they all run at once.
class Remote : public IndexedSource {
 public:
  Remote() : IndexedSource(2) {}
  [[nodiscard]] Execution execution() const override { return {.parallel = true, .own_threads = threads_}; }

 private:
  std::uint64_t build_index() override {
    threads_ = own_threads;
    return entries;
  }
  [[nodiscard]] Value fetch(const Origin& origin) const override {
    if (origin.epoch == 0 && origin.index < own_threads) together_.arrive_and_wait();
    return Value::of(origin.index);
  }

  int threads_ = 0;
  mutable std::latch together_{own_threads};
};

TEST(OwnThreads, ASourceFetchesOnMoreThreadsThanTheGraphHas) {
  Graph graph({.threads = 1});
  const Flow<Number> numbers(graph,
                             {graph.add({std::make_unique<Remote>(), {0, 0, nullptr, &typeid(Number)}, "remote"}, {})});
  std::vector<Number> seen;
  numbers | sink("keep", [&](Number number) { seen.push_back(number); });
  EXPECT_EQ(graph.run()["remote"].concurrency, own_threads);
  std::vector<Number> expected(2 * entries);
  for (std::size_t i = 0; i < expected.size(); ++i) expected[i] = i % entries;
  EXPECT_EQ(seen, expected);
}

class NotesThreads : public Node {
 public:
  explicit NotesThreads(std::set<std::thread::id>& threads) : threads_(threads) {}
  [[nodiscard]] Execution execution() const override { return {.parallel = true, .own_threads = own_threads}; }
  void start() override { threads_.insert(std::this_thread::get_id()); }
  void accept(Item& /*item*/, Output& /*out*/) override { threads_.insert(std::this_thread::get_id()); }

 private:
  std::set<std::thread::id>& threads_;
};

TEST(OwnThreads, OneJobAtATimeStaysOnOneThread) {
  Graph graph({.threads = 2, .in_flight = 1});
  std::set<std::thread::id> threads;
  graph.add({std::make_unique<NotesThreads>(threads), {1, 1, &typeid(int), &typeid(void)}, "notes"},
            graph.source(std::vector<int>(200)).nodes());
  EXPECT_EQ(graph.run()["notes"].handled, 200);
  EXPECT_EQ(threads.size(), 1);
}

double thread_seconds() {
  timespec time{};
  ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
}

TEST(SerialProfiler, CountsWhatSerialNodesComputeAndNeitherWaitingNorParallelWork) {
  constexpr int items = 2;
  constexpr std::chrono::duration<double> work{0.1};
  const auto compute = [&](int number) {
    for (const double end = thread_seconds() + work.count(); thread_seconds() < end;) {
    }
    return number;
  };
  const SerialProfiler profiler;
  Graph graph({.threads = 2});
  const auto numbers = graph.source(std::vector<int>(items)) | map("parallel", compute);
  numbers | sink("computes", compute);
  numbers | sink("waits", [&](int) { std::this_thread::sleep_for(work); });
  graph.run();
  const std::map<std::string, double> seconds = profiler.seconds();
  EXPECT_GE(seconds.at("computes"), items * work.count());
  // These have only their scheduling.
  for (const char* node : {"parallel", "waits"}) {
    EXPECT_GT(seconds.at(node), 0);
    EXPECT_LT(seconds.at(node), items * work.count());
  }
}

}  // namespace
}  // namespace swaflow::test
