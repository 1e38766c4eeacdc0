#pragma once

#include <opencv2/core/mat.hpp>

namespace swaflow::detail {

/// An uninitialised image. A large one takes the memory of an earlier one where it can: malloc returns such blocks to
/// the kernel, and mapping and clearing them again takes half as long as decoding a JPEG.
cv::Mat pooled_pixels(cv::Size size, int type);

}  // namespace swaflow::detail
