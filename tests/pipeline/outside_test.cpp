// Graphs that are pulled from, and fed, by threads outside them.
#include <atomic>

#include <swaflow/pipeline/pipeline.hpp>
#include <swaflow/tests/support.hpp>

namespace swaflow::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

TEST(Stream, FeedsALoopAndMayBeLeftEarly) {
  for (const int threads : {1, 4}) {
    Graph graph({.threads = threads});
    int next = 0;
    for (auto& batch : Stream(graph.source(std::views::iota(0)) | Batch(10))) {
      EXPECT_EQ(batch.front(), next);
      next += 10;
      if (next == 1000) break;
    }
    EXPECT_EQ(next, 1000);
  }
}

TEST(Stream, ReportsFailuresAndThrowsWhatANodeThrew) {
  Graph graph;
  Stream stream(graph.source(std::views::iota(0, 4)) | [](int n) { return n == 2 ? throw BadItem("bad", "two") : n; });
  std::vector<int> seen;
  for (const int n : stream) seen.push_back(n);
  EXPECT_THAT(seen, ElementsAre(0, 1, 3));
  EXPECT_EQ(stream.report().failures.at(0).message, "two");

  Graph broken;
  Stream failing(broken.source(std::views::iota(0)) |
                 map("mine", [](int n) { return n == 5 ? throw std::logic_error("oops") : n; }));
  EXPECT_THAT(message_of<std::runtime_error>([&] { return std::ranges::distance(failing); }),
              HasSubstr("'mine', at item 5: oops"));
}

class Double : public Node {
  void accept(Item& item, Output& out) override {
    auto values = std::move(item.value.as<std::vector<int>>());
    for (int& value : values) value = value == 666 ? throw std::logic_error("oops") : 2 * value;
    unbatch(item, std::move(values), out);
  }
};

/// Fails 7, makes n % 3 copies of any other n, and doubles them in batches.
Flow<int> wire(const Flow<int>& numbers) {
  const auto copies = [](int n) { return n == 7 ? throw BadItem("bad", "seven") : std::vector(n % 3 + n / 666, n); };
  const auto batches = numbers | expand("copies", copies) | Batch(16);
  auto& graph = numbers.graph();
  return {graph, {graph.add({std::make_unique<Double>(), {1, 1, nullptr, &typeid(int)}, "double"}, batches.nodes())}};
}

TEST(Service, AnswersEachCallerWithoutWaitingForAFullBatch) {
  for (const int threads : {1, 4}) {
    Service<int, int> service(wire, {.graph = {.threads = threads}, .batch_timeout = 200us});
    EXPECT_THAT(service.submit(3).get().items, IsEmpty());
    EXPECT_EQ(service.submit(7).get().failures.at(0).message, "seven");
    std::vector<std::jthread> callers(6);
    for (auto& caller : callers) {
      caller = std::jthread([&] {
        for (int n = 8; n < 60; ++n) EXPECT_EQ(service.submit(n).get().items, std::vector(n % 3, 2 * n));
      });
    }
  }
}

TEST(Service, AnswersWhatIsOpenAsItCloses) {
  std::future<Answer<int>> answer = Service<int, int>(wire, {.batch_timeout = 1h}).submit(4);
  EXPECT_THAT(answer.get().items, ElementsAre(8));
}

TEST(Service, GivesANodesExceptionToOpenAndLaterCalls) {
  Service<int, int> service(wire, {.batch_timeout = 1h});
  std::vector<std::future<Answer<int>>> answers;
  answers.push_back(service.submit(666));
  while (answers.size() < 500) answers.push_back(service.submit(1));
  for (auto& answer : answers) {
    EXPECT_THAT(message_of<std::runtime_error>([&] { return answer.get(); }), HasSubstr("oops"));
  }
}

TEST(Service, MakesCallersWaitWhileItIsFull) {
  std::atomic<int> submitted = 0;
  std::atomic<int> lead = 0;
  const auto slow = [&](int n) {
    std::this_thread::sleep_for(300us);
    lead = std::max(lead.load(), submitted - n);
    return n;
  };
  {
    Service<int, int> service([&](const Flow<int>& numbers) { return numbers | map("slow", slow, 1); },
                              {.graph = {.in_flight = 4}, .queue = 2});
    for (; submitted < 200; ++submitted) service.submit(submitted);
  }
  EXPECT_LE(lead, 12);
}

}  // namespace
}  // namespace swaflow::test
