#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include <swaflow/model/runtime/device.hpp>

namespace swaflow {

/// A convolution: a row of weights for each input or tap, and then a row of biases. It has a column for each output.
struct YuNetFilter {
  const float* values;
  int rows, outputs;
};

/// One image's input and output.
struct YuNetScan {
  /// Dense RGB.
  const std::uint8_t* pixels;
  /// Receives the heads' values, channels-last, from the coarsest level to the finest.
  float* heads;
};

/// The layers of the YuNet face detector on a GPU, for model/faces/. For one thread at a time.
class YuNetRunner {
 public:
  virtual ~YuNetRunner() = default;
  /// The images have one size, in multiples of 32. Black ones fill the batch up to `batch_size`.
  virtual void run(std::span<const YuNetScan> scans, int batch_size, int width, int height) = 0;
};

/// `filters` are copied. They are in the order of their use: the stem, and then each unit's pointwise and depthwise
/// convolution, with a level's heads as one unit after that level's own. Throws Error without swaflow::swanet.
std::unique_ptr<YuNetRunner> make_yunet_runner(std::span<const YuNetFilter> filters, const DeviceConfig& device);

}  // namespace swaflow
