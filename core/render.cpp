#include <swaflow/core/render.hpp>

#include <algorithm>
#include <array>
#include <numeric>
#include <vector>

#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
#define SWAFLOW_VECTORISED [[gnu::target_clones("avx512f", "avx2", "default")]]
#else
#define SWAFLOW_VECTORISED
#endif

namespace swaflow {
namespace {

void store(Rgb c, float* out) {
  out[0] = c.r;
  out[1] = c.g;
  out[2] = c.b;
}

/// The two source pixels on either side of an output pixel's centre, along one axis.
struct Between {
  Between() = default;
  Between(float step, float offset, int at, int size) {
    const float place =
        pixel::clamp(step * (static_cast<float>(at) + 0.5F) + offset - 0.5F, static_cast<float>(size - 1));
    first = static_cast<int>(place);
    second = std::min(first + 1, size - 1);
    share = place - static_cast<float>(first);
  }
  int first = 0, second = 0;
  float share = 0;
};

SWAFLOW_VECTORISED void blend_rows(const float* from, const float* to, float share, int count, float* __restrict out) {
  for (int i = 0; i < count; ++i) out[i] = from[i] + (to[i] - from[i]) * share;
}

/// Without turns, fill or tones, each source row is resampled and normalised once, and output rows are blends of two.
void render_separable(const Picture& picture, float* out) {
  const Plan& plan = picture.plan;
  std::vector<Between> columns(plan.width);
  for (int x = 0; x < plan.width; ++x) columns[x] = {plan.warp[0], plan.warp[2], x, picture.width};

  const int count = 3 * plan.width;
  std::vector<float> rows(2 * static_cast<std::size_t>(count));
  std::array held{-1, -1};
  const auto row = [&](int y) {
    float* values = &rows[y % 2 * count];
    if (std::exchange(held[y % 2], y) == y) return values;
    for (int x = 0; x < plan.width; ++x) {
      const auto [left, right, share] = columns[x];
      const Rgb c = pixel::blend(pixel::stored(picture, left, y), pixel::stored(picture, right, y), share);
      store(pixel::normalised(plan, c), values + 3 * x);
    }
    return values;
  };
  for (int y = 0; y < plan.height; ++y, out += count) {
    const Between lines(plan.warp[4], plan.warp[5], y, picture.height);
    blend_rows(row(lines.first), row(lines.second), lines.share, count, out);
    if (y < plan.erased[1] || y >= plan.erased[3]) continue;
    for (int x = plan.erased[0]; x < plan.erased[2]; ++x) store(plan.erased_value, out + 3 * x);
  }
}

/// A triangle filter along one axis: output pixel i is the sum of `taps` source pixels from `first[i]`, weighted.
struct Filter {
  Filter(int from, int to) : first(to) {
    const double step = static_cast<double>(from) / to;
    const double reach = std::max(step, 1.0);
    taps = std::min(from, static_cast<int>(std::ceil(2 * reach)));
    weights.resize(static_cast<std::size_t>(to) * taps);
    for (int i = 0; i < to; ++i) {
      const double centre = (i + 0.5) * step;
      first[i] = std::clamp(static_cast<int>(std::floor(centre - reach + 0.5)), 0, from - taps);
      float* own = &weights[static_cast<std::size_t>(i) * taps];
      for (int k = 0; k < taps; ++k) own[k] = std::max(0.0, 1 - std::abs(first[i] + k + 0.5 - centre) / reach);
      const float total = std::accumulate(own, own + taps, 0.0F);
      for (int k = 0; k < taps; ++k) own[k] /= total;
    }
  }
  std::vector<int> first;
  int taps;
  std::vector<float> weights;
};

SWAFLOW_VECTORISED void add_row(const std::uint8_t* row, float weight, int count, float* __restrict sums) {
  for (int i = 0; i < count; ++i) sums[i] += weight * static_cast<float>(row[i]);
}

template <int Channels>
void filter_row(const Filter& filter, const float* row, std::uint8_t* out) {
  const float* weight = filter.weights.data();
  for (const int first : filter.first) {
    // Four lanes make one vector; `row` has a spare value at its end for the last.
    std::array<float, Channels == 3 ? 4 : 1> sum{};
    for (int k = 0; k < filter.taps; ++k, ++weight) {
      for (std::size_t c = 0; c < sum.size(); ++c) sum[c] += *weight * row[(first + k) * Channels + c];
    }
    // NOLINTNEXTLINE(bugprone-incorrect-roundings): the sum is never negative.
    for (int c = 0; c < Channels; ++c) *out++ = static_cast<std::uint8_t>(sum[c] + 0.5F);
  }
}

}  // namespace

void render(const Picture& picture, float* out) {
  const Plan& plan = picture.plan;
  if (plan.warp[1] == 0 && plan.warp[3] == 0 && plan.sharpness[0] == 0 && plan.tone_count == 0) {
    return render_separable(picture, out);
  }
  for (int y = 0; y < plan.height; ++y) {
    for (int x = 0; x < plan.width; ++x, out += 3) store(render_pixel(picture, x, y), out);
  }
}

void resize_antialiased(const Picture& picture, std::uint8_t* out) {
  const Filter across(picture.width, picture.plan.width);
  const Filter down(picture.height, picture.plan.height);
  const int count = picture.width * picture.channels;
  std::vector<float> row(count + 1);
  const float* weight = down.weights.data();
  for (const int first : down.first) {
    std::ranges::fill(row, 0);
    for (int k = 0; k < down.taps; ++k)
      add_row(picture.data + (first + k) * picture.row_bytes, *weight++, count, row.data());
    picture.channels == 1 ? filter_row<1>(across, row.data(), out) : filter_row<3>(across, row.data(), out);
    out += picture.plan.width * picture.channels;
  }
}

}  // namespace swaflow
