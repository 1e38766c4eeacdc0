#include <swaflow/model/faces/yunet_queue.hpp>

#include <unistd.h>

#include <algorithm>

namespace swaflow::faces {
namespace {

/// Close-ups are smaller. Each depends on the one before, so they would reach the GPU one at a time.
constexpr int min_gpu_pixels = 256 * 256;
/// Four photos at the usual search_side.
constexpr int max_batch_pixels = 2'000'000;
constexpr int max_batch_size = 8;

/// It follows from the image's size alone. cuDNN chooses its algorithms by the batch's shape, so an image's result
/// would otherwise depend on how many others were waiting.
int batch_size_for(cv::Size size) { return std::clamp(max_batch_pixels / size.area(), 1, max_batch_size); }

}  // namespace

YuNetQueue::YuNetQueue(std::unique_ptr<YuNetRunner> runner)
    : runner_(std::move(runner)), process_(::getpid()), thread_([this](const std::stop_token& stop) {
        while (!stop.stop_requested()) run(next_batch(stop));
      }) {}

bool YuNetQueue::takes(cv::Size size) const {
  // A forked child, in which a suspect image is tried, has neither the thread nor CUDA.
  return size.area() >= min_gpu_pixels && ::getpid() == process_;
}

std::future<void> YuNetQueue::submit(const cv::Mat& rgb, const cv::Mat& heads) {
  const std::scoped_lock lock(mutex_);
  submitted_.notify_one();
  return waiting_.emplace_back(rgb, heads).done.get_future();
}

std::vector<YuNetQueue::Request> YuNetQueue::next_batch(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  if (!submitted_.wait(lock, stop, [&] { return !waiting_.empty(); })) return {};
  const cv::Size size = waiting_.front().rgb.size();
  std::vector<Request> batch;
  for (auto next = waiting_.begin(); next != waiting_.end() && std::ssize(batch) < batch_size_for(size);) {
    const auto request = next++;
    if (request->rgb.size() != size) continue;
    batch.push_back(std::move(*request));
    waiting_.erase(request);
  }
  return batch;
}

void YuNetQueue::run(std::vector<Request> batch) try {
  if (batch.empty()) return;
  std::vector<YuNetScan> scans(batch.size());
  std::ranges::transform(batch, scans.begin(),
                         [](Request& request) { return YuNetScan{request.rgb.ptr(), request.heads.ptr<float>()}; });
  const cv::Size size = batch.front().rgb.size();
  runner_->run(scans, batch_size_for(size), size.width, size.height);
  for (Request& request : batch) request.done.set_value();
} catch (...) {
  for (Request& request : batch) request.done.set_exception(std::current_exception());
}

}  // namespace swaflow::faces
