#include <swaflow/datasets/video/ffmpeg/converter.hpp>

#include <algorithm>
#include <cmath>

#include <opencv2/core.hpp>

#include <swaflow/core/error.hpp>
#include <swaflow/datasets/codecs/pixel_pool.hpp>

namespace swaflow::ffmpeg {
namespace {

/// A more extreme shape of pixel is a mistake in the file.
constexpr double max_pixel_aspect = 4;
/// The scaler's vector code writes whole blocks of pixels, and needs room for the last one.
constexpr int row_alignment = 32;

/// In nits: HDR's reference white (ITU-R BT.2408), and the peaks of the two transfer functions (BT.2100).
constexpr double reference_white = 203, pq_peak = 10'000, hlg_peak = 1'000;
constexpr double hlg_system_gamma = 1.2, display_gamma = 2.4;
/// Light above this fraction of the reference white is compressed into the rest of the range.
constexpr double knee = 0.75;
constexpr double brightest = 4;
constexpr int signal_bits = 12, signal_levels = 1 << signal_bits, light_levels = 1 << 16;
const cv::Matx33f bt2020_to_bt709(1.6605F, -0.5876F, -0.0728F, -0.1246F, 1.1329F, -0.0083F, -0.0182F, -0.1006F,
                                  1.1187F);

double pq_nits(double signal) {
  constexpr double m1 = 0.1593017578125, m2 = 78.84375, c1 = 0.8359375, c2 = 18.8515625, c3 = 18.6875;
  const double power = std::pow(signal, 1 / m2);
  return pq_peak * std::pow(std::max(power - c1, 0.0) / (c2 - c3 * power), 1 / m1);
}

double hlg_nits(double signal) {
  constexpr double a = 0.17883277, b = 0.28466892, c = 0.55991073;
  const double scene = signal <= 0.5 ? signal * signal / 3 : (std::exp((signal - c) / a) + b) / 12;
  return hlg_peak * std::pow(scene, hlg_system_gamma);
}

/// For each level of the signal, its light in reference whites.
std::vector<float> light_table(double (*nits)(double)) {
  std::vector<float> table(signal_levels);
  for (int level = 0; level < signal_levels; ++level) {
    table[level] = float(nits(level / (signal_levels - 1.0)) / reference_white);
  }
  return table;
}

/// For light from 0 to `brightest`, its 8-bit value.
std::vector<std::uint8_t> display_table() {
  std::vector<std::uint8_t> table(light_levels);
  for (int level = 0; level < light_levels; ++level) {
    const double light = level * brightest / light_levels;
    const double shown = light < knee ? light : knee + (1 - knee) * std::tanh((light - knee) / (1 - knee));
    table[level] = cv::saturate_cast<std::uint8_t>(255 * std::pow(shown, 1 / display_gamma));
  }
  return table;
}

cv::Mat tone_mapped(const cv::Mat& signal, const AVFrame& frame) {
  static const std::vector<float> pq = light_table(pq_nits), hlg = light_table(hlg_nits);
  static const std::vector<std::uint8_t> display = display_table();
  const std::vector<float>& light = frame.color_trc == AVCOL_TRC_SMPTE2084 ? pq : hlg;
  const cv::Matx33f gamut = frame.color_primaries == AVCOL_PRI_BT709 ? cv::Matx33f::eye() : bt2020_to_bt709;
  const cv::Matx33f to_level = gamut * float(light_levels / brightest);
  constexpr int shift = 16 - signal_bits;
  cv::Mat pixels(signal.size(), CV_8UC3);
  for (int y = 0; y < signal.rows; ++y) {
    const auto* in = signal.ptr<cv::Vec3w>(y);
    auto* out = pixels.ptr<cv::Vec3b>(y);
    for (int x = 0; x < signal.cols; ++x) {
      const cv::Vec3f level =
          to_level * cv::Vec3f(light[in[x][0] >> shift], light[in[x][1] >> shift], light[in[x][2] >> shift]);
      for (int channel = 0; channel < 3; ++channel) {
        out[x][channel] = display[std::clamp(int(level[channel]), 0, light_levels - 1)];
      }
    }
  }
  return pixels;
}

/// The matrix takes the stored pixel (x, y) to (a x + c y, b x + d y).
cv::Mat upright(cv::Mat pixels, const std::array<std::int32_t, 9>& matrix) {
  const double a = matrix[0], b = matrix[1], c = matrix[3], d = matrix[4];
  const bool transposes = std::abs(b) > std::abs(a);
  if (transposes) pixels = pixels.t();
  const bool mirrors_x = (transposes ? c : a) < 0;
  const bool mirrors_y = (transposes ? b : d) < 0;
  if (mirrors_x || mirrors_y) cv::flip(pixels, pixels, mirrors_x && mirrors_y ? -1 : int(mirrors_x));
  return pixels;
}

}  // namespace

cv::Mat Converter::operator()(const AVFrame& frame, const Stream& stream) {
  const double given = av_q2d(stream.pixel_aspect.num > 0 ? stream.pixel_aspect : frame.sample_aspect_ratio);
  const double aspect = given >= 1 / max_pixel_aspect && given <= max_pixel_aspect ? given : 1;
  const cv::Size size(std::max(1, cvRound(frame.width * aspect)), frame.height);
  const bool is_hdr = frame.color_trc == AVCOL_TRC_SMPTE2084 || frame.color_trc == AVCOL_TRC_ARIB_STD_B67;
  cv::Mat pixels = is_hdr ? tone_mapped(scale(frame, size, CV_16UC3), frame) : scale(frame, size, CV_8UC3);
  if (stream.display_matrix) pixels = upright(pixels, *stream.display_matrix);
  return pixels.isContinuous() ? pixels : pixels.clone();
}

cv::Mat Converter::scale(const AVFrame& frame, cv::Size size, int type) {
  // The two fields of an interlaced frame show different moments, so only one is used.
  const int fields = (frame.flags & AV_FRAME_FLAG_INTERLACED) != 0 && frame.height % 4 == 0 ? 2 : 1;
  std::array<int, 4> strides{};
  std::ranges::transform(std::span(frame.linesize, strides.size()), strides.begin(),
                         [&](int stride) { return stride * fields; });
  scaler_.reset(sws_getCachedContext(scaler_.release(), frame.width, frame.height / fields, AVPixelFormat(frame.format),
                                     size.width, size.height, type == CV_8UC3 ? AV_PIX_FMT_RGB24 : AV_PIX_FMT_RGB48,
                                     SWS_BILINEAR, nullptr, nullptr, nullptr));
  if (!scaler_) throw BadItem("unsupported", "The video's pixel format is not read.");
  constexpr int unchanged = 1 << 16;
  const int* matrix = sws_getCoefficients(frame.colorspace);
  sws_setColorspaceDetails(scaler_.get(), matrix, int(frame.color_range == AVCOL_RANGE_JPEG), matrix, 1, 0, unchanged,
                           unchanged);

  cv::Mat padded = detail::pooled_pixels({int(cv::alignSize(size.width, row_alignment)), size.height + 1}, type);
  const std::array<std::uint8_t*, 4> planes{padded.data};
  const std::array<int, 4> steps{int(padded.step)};
  sws_scale(scaler_.get(), frame.data, strides.data(), 0, frame.height / fields, planes.data(), steps.data());
  // Unlike a range of rows, this leaves a whole image, which later steps need not copy.
  padded.pop_back();
  return padded.colRange(0, size.width);
}

}  // namespace swaflow::ffmpeg
