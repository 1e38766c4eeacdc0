#pragma once

#include <swaflow/core/files.hpp>

namespace swaflow::app {

/// Draws cartoon faces of four expressions, as `folder`/train/CLASS/*.png and `folder`/test/CLASS/*.png.
void draw_faces(const fs::path& folder);

}  // namespace swaflow::app
