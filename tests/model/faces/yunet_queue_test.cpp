#include <swaflow/model/faces/yunet_queue.hpp>

#include <latch>

#include <swaflow/tests/support.hpp>

namespace swaflow::faces {
namespace {

using Batches = std::vector<std::vector<int>>;

/// An image's result is its first pixel, and 0 is an error. The first batch lasts until it is released.
struct SlowRunner : YuNetRunner {
  void run(std::span<const YuNetScan> scans, int batch_size, int /*width*/, int /*height*/) override {
    if (batches.empty()) started.count_down();
    released.wait();
    batch_sizes.push_back(batch_size);
    batches.emplace_back();
    for (const YuNetScan& scan : scans) {
      if (*scan.pixels == 0) throw Error("out of memory");
      batches.back().push_back(*scan.pixels);
      *scan.heads = *scan.pixels;
    }
  }

  std::latch started{1}, released{1};
  Batches batches;
  std::vector<int> batch_sizes;
};

class Queue : public testing::Test {
 protected:
  std::future<void> submit(int number, cv::Size size = {800, 608}) {
    return queue.submit(cv::Mat(size, CV_8UC3, cv::Scalar(number)), results.row(number));
  }

  SlowRunner* runner = new SlowRunner;
  YuNetQueue queue{std::unique_ptr<YuNetRunner>(runner)};
  cv::Mat_<float> results = cv::Mat::zeros(9, 1, CV_32F);
};

TEST_F(Queue, WaitingImagesOfOneSizeFormABatch) {
  submit(1);
  runner->started.wait();
  for (int number = 2; number < 8; ++number) submit(number, number == 3 ? cv::Size(512, 384) : cv::Size(800, 608));
  std::future<void> last = submit(8);
  runner->released.count_down();
  last.get();
  EXPECT_EQ(runner->batches, (Batches{{1}, {2, 4, 5, 6}, {3}, {7, 8}}));
  EXPECT_THAT(runner->batch_sizes, testing::ElementsAre(4, 4, 8, 4));
  EXPECT_THAT(std::vector(results.begin(), results.end()), testing::ElementsAre(0, 1, 2, 3, 4, 5, 6, 7, 8));
}

TEST_F(Queue, AnErrorReachesItsCallerAndLaterBatchesRun) {
  runner->released.count_down();
  EXPECT_THROW(submit(0).get(), Error);
  submit(5).get();
  EXPECT_EQ(results(5), 5);
}

TEST_F(Queue, LeavesCloseUpsAndForkedChildrenToTheCpu) {
  EXPECT_TRUE(queue.takes({800, 608}));
  EXPECT_FALSE(queue.takes({192, 192}));
  EXPECT_EXIT(::_exit(queue.takes({800, 608}) ? 1 : 0), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace swaflow::faces
