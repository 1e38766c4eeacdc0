#pragma once

#include <sys/types.h>

#include <condition_variable>
#include <future>
#include <list>
#include <thread>

#include <opencv2/core/mat.hpp>

#include <swaflow/model/runtime/yunet_runner.hpp>

namespace swaflow::faces {

/// Runs the images of many threads on one GPU, from a thread of its own. Those of one size that are waiting form a
/// batch.
class YuNetQueue {
 public:
  explicit YuNetQueue(std::unique_ptr<YuNetRunner> runner);

  /// False if the CPU should scan an image of this size.
  [[nodiscard]] bool takes(cv::Size size) const;
  /// Fills `heads`, as in YuNetScan. Both are continuous. Safe from any thread.
  std::future<void> submit(const cv::Mat& rgb, const cv::Mat& heads);

 private:
  struct Request {
    cv::Mat rgb, heads;
    std::promise<void> done{};
  };

  /// Empty once a stop is requested.
  std::vector<Request> next_batch(const std::stop_token& stop);
  void run(std::vector<Request> batch);

  std::unique_ptr<YuNetRunner> runner_;
  pid_t process_;
  std::mutex mutex_;
  std::condition_variable_any submitted_;
  std::list<Request> waiting_;
  std::jthread thread_;
};

}  // namespace swaflow::faces
