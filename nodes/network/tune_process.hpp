#pragma once

namespace swaflow {

/// Sets up OpenCV, LibTorch and malloc for the whole process, as the program does. Without it swaflow changes none, and
/// is slower. Call it first in `main`, before any thread starts.
///
///     swaflow::tune_process();
///     swaflow::Labeller labeller;
///
/// OpenCV gets no threads and logs nothing, idle OpenMP threads soon sleep, and malloc keeps more freed memory. See
/// also `tune_libtorch`.
void tune_process();

}  // namespace swaflow
