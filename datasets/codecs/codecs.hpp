#pragma once

#include <swaflow/core/error.hpp>
#include <swaflow/datasets/codecs/region_decoder.hpp>
#include <swaflow/datasets/storage/file_type.hpp>

namespace swaflow::detail {

/// An EXIF orientation: the upright image is the stored one transposed, then mirrored.
struct Orientation {
  bool transpose = false;
  bool mirror_x = false;
  bool mirror_y = false;

  static Orientation of_tag(std::uint32_t value);

  [[nodiscard]] cv::Size upright(cv::Size stored) const;
  [[nodiscard]] cv::Rect upright(cv::Rect part, cv::Size stored) const;
  [[nodiscard]] cv::Rect as_stored(cv::Rect part, cv::Size stored) const;
  bool operator==(const Orientation&) const = default;
};

/// One file on its way through a codec, which leaves the pixels as they are stored.
struct Decoding {
  std::string_view bytes;
  DecodeOptions options;
  bool header_only = false;
  /// Where a JPEG's index is kept between decodings, if there are to be several.
  std::shared_ptr<IndexedJpeg>* index = nullptr;

  cv::Size size{};
  Orientation orientation{};
  int pages = 1;
  std::uint64_t memory = 0;
  /// 8 or 16 bits: grey, grey and alpha, RGB or RGBA.
  cv::Mat pixels{};
  bool premultiplied = false;
  cv::Rect covers{};

  /// A codec calls this with the header's size, before it allocates, and goes on if the answer is true.
  bool admit(std::uint64_t width, std::uint64_t height, int bytes_per_pixel);
};

void decode_jpeg(Decoding& job);
void decode_png(Decoding& job);
void decode_tiff(Decoding& job);
std::vector<std::uint64_t> tiff_page_offsets(std::string_view bytes);
void decode_heif(Decoding& job);
void decode_jpeg_xl(Decoding& job);
/// The largest preview in the file, whose size is then the image's.
void decode_raw(Decoding& job);
void decode_with_opencv(Decoding& job, Codec codec);

}  // namespace swaflow::detail
