#pragma once

#include <functional>

#include <opencv2/core/mat.hpp>

/// YuNet's layers. Each makes one row at a time from the few that it needs, so that maps stay in the cache.
namespace swaflow::faces {

/// A channels-last map, read once from the top. A row lasts until the next is asked for.
struct Rows {
  cv::Size size;
  int channels;
  std::function<const float*()> next;
};

/// A line of float32 weights for each input or tap, and then one of biases. It has a column an output, in 16s.
using Filter = cv::Mat_<float>;

/// 3 x 3 with stride 2, then ReLU, on RGB pixels that zeros fill up to `padded`. The taps' order is y, x, colour.
Rows stem(const cv::Mat& rgb, cv::Size padded, const Filter& filter);
/// 1 x 1, then 3 x 3 on each channel alone, then ReLU if wanted.
Rows separable(Rows input, const Filter& pointwise, const Filter& depthwise, bool relu);
/// The greatest of each 2 x 2.
Rows pooled(Rows input);
/// `coarse` at twice its size, plus `fine`.
Rows merged(Rows fine, Rows coarse);
/// Computes all of a map. Each copy of the result reads it from the top.
Rows stored(const Rows& input);

}  // namespace swaflow::faces
