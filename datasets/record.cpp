#include <swaflow/datasets/record.hpp>

#include <xxhash.h>

#include <swaflow/core/random.hpp>

namespace swaflow {

std::uint64_t hash_pixels(const cv::Mat& pixels) {
  if (pixels.empty()) return 0;
  const cv::Mat packed = pixels.isContinuous() ? pixels : pixels.clone();
  const auto shape = Random(packed.rows, packed.cols, packed.channels())();
  return XXH3_64bits_withSeed(packed.data, packed.total() * packed.elemSize(), shape);
}

}  // namespace swaflow
