#include <swaflow/datasets/codecs/pixel_pool.hpp>

#include <algorithm>
#include <list>
#include <mutex>

namespace swaflow::detail {
namespace {

constexpr std::size_t min_pooled_bytes = 1 << 20;
constexpr std::size_t max_idle_bytes = 96 << 20;

/// Keeps the blocks that were freed last. Only a block of the same size is reused, as photos from one camera allow.
class PixelPool : public cv::MatAllocator {
 public:
  static PixelPool& one() {
    // Never destroyed: images may outlive static objects.
    static auto* const pool = new PixelPool;
    return *pool;
  }

  cv::Mat image(cv::Size size, int type) {
    const std::size_t bytes = std::size_t(size.area()) * CV_ELEM_SIZE(type);
    cv::Mat pixels;
    if (bytes >= min_pooled_bytes && bytes <= max_idle_bytes) pixels.allocator = this;
    pixels.create(size, type);
    pixels.allocator = nullptr;
    return pixels;
  }

  cv::UMatData* allocate(int /*dimensions*/, const int* sizes, int type, void* /*data*/, std::size_t* /*steps*/,
                         cv::AccessFlag /*access*/, cv::UMatUsageFlags /*usage*/) const override {
    const std::size_t bytes = std::size_t(sizes[0]) * sizes[1] * CV_ELEM_SIZE(type);
    if (cv::UMatData* block = take(bytes)) return block;
    auto block = std::make_unique<cv::UMatData>(this);
    block->origdata = static_cast<uchar*>(cv::fastMalloc(bytes));
    block->data = block->origdata;
    block->size = bytes;
    return block.release();
  }

  bool allocate(cv::UMatData* block, cv::AccessFlag /*access*/, cv::UMatUsageFlags /*usage*/) const override {
    return block != nullptr;
  }

  void deallocate(cv::UMatData* block) const override {
    const std::scoped_lock lock(mutex_);
    idle_.push_front(block);
    idle_bytes_ += block->size;
    while (idle_bytes_ > max_idle_bytes) {
      const std::unique_ptr<cv::UMatData> oldest(idle_.back());
      idle_.pop_back();
      idle_bytes_ -= oldest->size;
      cv::fastFree(oldest->origdata);
    }
  }

 private:
  cv::UMatData* take(std::size_t bytes) const {
    const std::scoped_lock lock(mutex_);
    const auto found = std::ranges::find(idle_, bytes, &cv::UMatData::size);
    if (found == idle_.end()) return nullptr;
    cv::UMatData* block = *found;
    idle_.erase(found);
    idle_bytes_ -= bytes;
    return block;
  }

  mutable std::mutex mutex_;
  /// The latest first.
  mutable std::list<cv::UMatData*> idle_;
  mutable std::size_t idle_bytes_ = 0;
};

}  // namespace

cv::Mat pooled_pixels(cv::Size size, int type) { return PixelPool::one().image(size, type); }

}  // namespace swaflow::detail
