#include <swaflow/core/render.hpp>

namespace swaflow {

void render(const Picture& picture, float* out) {
  for (int y = 0; y < picture.plan.height; ++y) {
    for (int x = 0; x < picture.plan.width; ++x, out += 3) {
      const Rgb c = render_pixel(picture, x, y);
      out[0] = c.r;
      out[1] = c.g;
      out[2] = c.b;
    }
  }
}

}  // namespace swaflow
