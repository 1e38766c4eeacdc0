#include <swaflow/nodes/network/tune_process.hpp>

#include <malloc.h>

#include <cstdlib>

#include <opencv2/core/utility.hpp>
#include <opencv2/core/utils/logger.hpp>

#include <swaflow/model/runtime/device.hpp>

namespace swaflow {

void tune_process() {
  // The graph owns the cores. Left alone, LibTorch's threads spin for 200 ms after their work.
  cv::setNumThreads(0);
  ::setenv("KMP_BLOCKTIME", "1", 0);
  cv::utils::logging::setLogLevel(cv::utils::logging::LOG_LEVEL_SILENT);
  tune_libtorch();
  // malloc raises its thresholds to these only once it has freed so large a block. Until then it gives the detector's
  // buffers back to the kernel after each image.
  constexpr int largest_heap_block = 32 << 20;
  ::mallopt(M_MMAP_THRESHOLD, largest_heap_block);
  ::mallopt(M_TRIM_THRESHOLD, 2 * largest_heap_block);
}

}  // namespace swaflow
