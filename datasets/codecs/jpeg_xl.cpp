#include <swaflow/datasets/codecs/codecs.hpp>

#ifdef SWAFLOW_JPEG_XL

#include <jxl/decode.h>

#include <cstdlib>
#include <memory>

namespace swaflow::detail {
namespace {

/// libjxl works on planes of floats.
constexpr int bytes_per_sample = 8;
/// What one allocation may take besides a plane of the largest image that is allowed.
constexpr std::uint64_t spare_allocation = 64 << 20;
/// The brightness of white on an ordinary screen, in nits, to which HDR is tone-mapped.
constexpr float white_nits = 255;

constexpr JxlColorEncoding srgb(bool gray) {
  return {.color_space = gray ? JXL_COLOR_SPACE_GRAY : JXL_COLOR_SPACE_RGB,
          .white_point = JXL_WHITE_POINT_D65,
          .primaries = JXL_PRIMARIES_SRGB,
          .transfer_function = JXL_TRANSFER_FUNCTION_SRGB,
          .rendering_intent = JXL_RENDERING_INTENT_RELATIVE};
}

class JpegXlReader {
 public:
  /// A frame may be far larger than the image that shows part of it, so allocations are limited too.
  JpegXlReader(std::string_view bytes, std::uint64_t max_pixels)
      : max_allocation_(bytes_per_sample * std::min<std::uint64_t>(max_pixels, 1U << 31) + spare_allocation) {
    const JxlMemoryManager memory{this, allocate, [](void*, void* block) { std::free(block); }};
    decoder_.reset(JxlDecoderCreate(&memory));
    if (!decoder_) throw std::bad_alloc();
    check(JxlDecoderSubscribeEvents(get(), JXL_DEC_BASIC_INFO | JXL_DEC_COLOR_ENCODING | JXL_DEC_FULL_IMAGE));
    check(JxlDecoderSetKeepOrientation(get(), JXL_TRUE));
    check(JxlDecoderSetInput(get(), reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size()));
  }
  JpegXlReader(const JpegXlReader&) = delete;
  JpegXlReader& operator=(const JpegXlReader&) = delete;

  [[nodiscard]] JxlDecoder* get() const { return decoder_.get(); }
  void read_until(JxlDecoderStatus event) const { check(JxlDecoderProcessInput(get()), event); }

  void check(JxlDecoderStatus status, JxlDecoderStatus expected = JXL_DEC_SUCCESS) const {
    if (status == expected) return;
    if (is_over_limit_) throw BadItem("too_large", "A frame of the JPEG XL image is over the limit of megapixels.");
    if (status == JXL_DEC_NEED_MORE_INPUT) throw BadItem("truncated", "The JPEG XL data ends before the image does.");
    throw BadItem("unreadable", "The JPEG XL data is damaged.");
  }

 private:
  static void* allocate(void* reader, std::size_t size) {
    auto& self = *static_cast<JpegXlReader*>(reader);
    self.is_over_limit_ |= size > self.max_allocation_;
    return size > self.max_allocation_ ? nullptr : std::malloc(size);
  }

  std::uint64_t max_allocation_;
  bool is_over_limit_ = false;
  std::unique_ptr<JxlDecoder, void (*)(JxlDecoder*)> decoder_{nullptr, JxlDecoderDestroy};
};

void refuse_cmyk(const JpegXlReader& reader, const JxlBasicInfo& info) {
  for (std::size_t i = 0; i < info.num_extra_channels; ++i) {
    JxlExtraChannelInfo channel{};
    reader.check(JxlDecoderGetExtraChannelInfo(reader.get(), i, &channel));
    if (channel.type == JXL_CHANNEL_BLACK)
      throw BadItem("unsupported", "CMYK JPEG XL is not supported. Export it as RGB.");
  }
}

}  // namespace

/// Of an animation, the first frame.
void decode_jpeg_xl(Decoding& job) {
  const JpegXlReader reader(job.bytes, job.options.max_pixels);
  reader.read_until(JXL_DEC_BASIC_INFO);
  JxlBasicInfo info;
  reader.check(JxlDecoderGetBasicInfo(reader.get(), &info));
  refuse_cmyk(reader, info);
  job.orientation = Orientation::of_tag(info.orientation);
  if (!job.admit(info.xsize, info.ysize, bytes_per_sample * int(info.num_color_channels + info.num_extra_channels)))
    return;

  reader.read_until(JXL_DEC_COLOR_ENCODING);
  const bool is_as_stored = info.uses_original_profile == JXL_TRUE;
  if (!is_as_stored) {
    // A lossy image has libjxl's own colour space, and would otherwise come out linear if it has an ICC profile.
    const JxlColorEncoding colors = srgb(info.num_color_channels == 1);
    reader.check(JxlDecoderSetPreferredColorProfile(reader.get(), &colors));
    if (info.intensity_target > white_nits) reader.check(JxlDecoderSetDesiredIntensityTarget(reader.get(), white_nits));
  }
  reader.read_until(JXL_DEC_NEED_IMAGE_OUT_BUFFER);
  const bool is_deep = is_as_stored && info.bits_per_sample == 16 && info.exponent_bits_per_sample == 0;
  const JxlPixelFormat format{.num_channels = info.num_color_channels + (info.alpha_bits > 0 ? 1 : 0),
                              .data_type = is_deep ? JXL_TYPE_UINT16 : JXL_TYPE_UINT8};
  job.pixels.create(job.size, CV_MAKETYPE(is_deep ? CV_16U : CV_8U, int(format.num_channels)));
  job.premultiplied = info.alpha_premultiplied == JXL_TRUE;
  reader.check(
      JxlDecoderSetImageOutBuffer(reader.get(), &format, job.pixels.data, job.pixels.total() * job.pixels.elemSize()));
  reader.read_until(JXL_DEC_FULL_IMAGE);
}

}  // namespace swaflow::detail

#else

void swaflow::detail::decode_jpeg_xl(Decoding& /*job*/) {
  throw BadItem("unsupported", "This build cannot read JPEG XL. Build it with SWAFLOW_JPEG_XL=ON.");
}

#endif
