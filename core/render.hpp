#pragma once

#include <swaflow/core/pixel.hpp>

namespace swaflow {

/// Writes `render_pixel` of every pixel to `out`, as height x width x 3 floats.
void render(const Picture& picture, float* out);

}  // namespace swaflow
