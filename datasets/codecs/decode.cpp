#include <swaflow/datasets/codecs/decode.hpp>

#include <bit>
#include <cerrno>
#include <limits>

#include <opencv2/core.hpp>

#include <swaflow/datasets/codecs/codecs.hpp>

namespace swaflow {
namespace detail {
namespace {

cv::Rect transposed(cv::Rect part) { return {part.y, part.x, part.height, part.width}; }

cv::Rect mirrored(cv::Rect part, const Orientation& orientation, cv::Size whole) {
  if (orientation.mirror_x) part.x = whole.width - part.br().x;
  if (orientation.mirror_y) part.y = whole.height - part.br().y;
  return part;
}

}  // namespace

Orientation Orientation::of_tag(std::uint32_t value) {
  if (value < 1 || value > 8) return {};
  return {.transpose = value >= 5, .mirror_x = value % 4 >= 2, .mirror_y = value % 4 == 3 || value % 4 == 0};
}

cv::Size Orientation::upright(cv::Size stored) const {
  return transpose ? cv::Size(stored.height, stored.width) : stored;
}

cv::Rect Orientation::upright(cv::Rect part, cv::Size stored) const {
  return mirrored(transpose ? transposed(part) : part, *this, upright(stored));
}

cv::Rect Orientation::as_stored(cv::Rect part, cv::Size stored) const {
  part = mirrored(part, *this, upright(stored));
  return transpose ? transposed(part) : part;
}

bool Decoding::admit(std::uint64_t width, std::uint64_t height, int bytes_per_pixel) {
  if (width == 0 || height == 0) throw BadItem("unreadable", "The header gives no image size.");
  const auto limit = std::min<std::uint64_t>(options.max_pixels, std::numeric_limits<int>::max());
  if (width > limit / height) {
    throw BadItem("too_large", width, " x ", height, " pixels is over the limit of ", double(limit) / 1e6,
                  " megapixels.");
  }
  if (options.page < 0 || options.page >= pages)
    throw BadItem("unreadable", "There is no page ", options.page + 1, ".");
  size = {static_cast<int>(width), static_cast<int>(height)};
  covers = {{}, size};
  memory = width * height * bytes_per_pixel;
  return !header_only;
}

}  // namespace detail

namespace {

using namespace detail;

void run_codec(Decoding& job) {
  const auto type = type_of_bytes(job.bytes);
  switch (type.codec) {
    case Codec::jpeg: return decode_jpeg(job);
    case Codec::png: return decode_png(job);
    case Codec::tiff: return decode_tiff(job);
    case Codec::heif: return decode_heif(job);
    case Codec::jpeg_xl: return decode_jpeg_xl(job);
    case Codec::raw: return decode_raw(job);
    case Codec::none: break;
    default: return decode_with_opencv(job, type.codec);
  }
  if (type.kind == FileType::Kind::unsupported || type.kind == FileType::Kind::video)
    throw BadItem("unsupported", type.text);
  if (type.kind == FileType::Kind::archive) throw BadItem("unsupported", "This is an archive. Name it .zip or .tar.");
  throw BadItem("unreadable", job.bytes.empty() ? "The file is empty." : "This is not an image of any known format.");
}

/// Each library has its own words for a failed allocation, and most call it damage.
void run_codec_or_run_out(Decoding& job) {
  errno = 0;
  try {
    run_codec(job);
  } catch (const BadItem& bad) {
    if (errno == ENOMEM && bad.status() == "unreadable") throw std::bad_alloc();
    throw;
  }
}

/// Sensors write 10, 12 or 14 bits into 16, and seldom say so. Such an image would be nearly black.
int significant_bits(const cv::Mat& pixels) {
  const int channels = pixels.channels();
  const int colors = channels - (channels % 2 == 0 ? 1 : 0);
  unsigned used = 0;
  // Then the values were 8 bits once, and a dark image is meant to be dark.
  bool bytes_repeat = true;
  bool low_bytes_are_zero = true;
  const auto* pixel = pixels.ptr<std::uint16_t>();
  for (std::size_t i = 0; i < pixels.total(); ++i, pixel += channels) {
    for (int c = 0; c < colors; ++c) {
      used |= pixel[c];
      bytes_repeat &= pixel[c] % 257 == 0;
      low_bytes_are_zero &= pixel[c] % 256 == 0;
    }
  }
  if (bytes_repeat || low_bytes_are_zero) return 16;
  return std::max(8, (static_cast<int>(std::bit_width(used)) + 1) / 2 * 2);
}

cv::Mat to_8_bits(const cv::Mat& pixels) {
  const int channels = pixels.channels();
  const double white = (1 << significant_bits(pixels)) - 1;
  cv::Scalar scale = cv::Scalar::all(255 / white);
  if (channels % 2 == 0) {
    // Alpha may span all 16 bits although the colours do not.
    cv::Mat alpha;
    cv::extractChannel(pixels, alpha, channels - 1);
    if (cv::norm(alpha, cv::NORM_INF) > white) scale[channels - 1] = 255.0 / std::numeric_limits<std::uint16_t>::max();
  }
  cv::Mat result;
  cv::multiply(pixels, scale, result, 1, CV_8U);
  return result;
}

cv::Mat over_white(const cv::Mat& pixels, bool premultiplied) {
  const int colors = pixels.channels() - 1;
  cv::Mat flat(pixels.size(), CV_8UC(colors));
  for (int y = 0; y < pixels.rows; ++y) {
    const auto* in = pixels.ptr(y);
    auto* out = flat.ptr(y);
    for (int x = 0; x < pixels.cols; ++x, in += colors + 1) {
      const int alpha = in[colors];
      for (int c = 0; c < colors; ++c) {
        *out++ = cv::saturate_cast<std::uint8_t>((premultiplied ? in[c] : (in[c] * alpha + 127) / 255) + 255 - alpha);
      }
    }
  }
  return flat;
}

cv::Mat upright(cv::Mat pixels, const Orientation& orientation) {
  if (orientation.transpose) pixels = pixels.t();
  if (orientation.mirror_x || orientation.mirror_y) {
    const int with_x = orientation.mirror_y ? -1 : 1;
    cv::flip(pixels, pixels, orientation.mirror_x ? with_x : 0);
  }
  return pixels;
}

Image image_of(Decoding job) {
  run_codec_or_run_out(job);
  if (job.pixels.depth() == CV_16U) job.pixels = to_8_bits(job.pixels);
  if (job.pixels.channels() % 2 == 0) job.pixels = over_white(job.pixels, job.premultiplied);
  return {.pixels = upright(std::move(job.pixels), job.orientation),
          .size = job.orientation.upright(job.size),
          .covers = job.orientation.upright(job.covers, job.size),
          .pages = job.pages};
}

}  // namespace

Image decode(std::string_view bytes, const DecodeOptions& options) { return image_of({bytes, options}); }

Image RegionDecoder::decode(const DecodeOptions& options) {
  return image_of({.bytes = bytes_, .options = options, .index = &jpeg_});
}

ImageHeader read_header(std::string_view bytes, const DecodeOptions& options) {
  Decoding job{bytes, options, true};
  run_codec_or_run_out(job);
  return {.size = job.orientation.upright(job.size), .pages = job.pages, .memory = job.memory};
}

std::vector<std::uint64_t> page_offsets(std::string_view bytes) {
  return type_of_bytes(bytes).codec == Codec::tiff ? tiff_page_offsets(bytes) : std::vector<std::uint64_t>{0};
}

}  // namespace swaflow
