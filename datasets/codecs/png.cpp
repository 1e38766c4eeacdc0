#include <png.h>

#include <cstring>
#include <vector>

#include <swaflow/datasets/codecs/codecs.hpp>

namespace swaflow::detail {
namespace {

/// libpng itself, since through OpenCV it prints its complaints and does not tell a cut file from a damaged one.
struct PngReader {
  static void fail(png_structp /*png*/, const char* message) { throw BadItem("unreadable", "PNG: ", message, "."); }
  static void ignore(png_structp /*png*/, const char* /*message*/) {}
  static void read(png_structp png, png_bytep out, std::size_t count) {
    auto& rest = *static_cast<std::string_view*>(png_get_io_ptr(png));
    if (count > rest.size()) throw BadItem("truncated", "The PNG data ends before the picture does.");
    std::memcpy(out, rest.data(), count);
    rest.remove_prefix(count);
  }

  explicit PngReader(std::string_view bytes) : rest(bytes) { png_set_read_fn(png, &rest, read); }
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png, &info, nullptr); }

  std::string_view rest;
  png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, fail, ignore);
  png_infop info = png_create_info_struct(png);
};

/// It may come after the pixels.
std::string_view exif_of(std::string_view bytes) {
  for (std::size_t at = 8; at + 8 <= bytes.size(); at += std::size_t{12} + big_endian(bytes, at, 4)) {
    if (bytes.substr(at + 4, 4) == "eXIf") return bytes.substr(at + 8, big_endian(bytes, at, 4));
  }
  return {};
}

}  // namespace

void decode_png(Decoding& job) {
  const PngReader reader(job.bytes);
  auto* png = reader.png;
  png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
  // Skips every chunk that the pixels do not need.
  png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
  png_read_info(png, reader.info);
  job.orientation = Orientation::of_exif(exif_of(job.bytes));
  if (!job.admit(png_get_image_width(png, reader.info), png_get_image_height(png, reader.info), 7)) return;

  png_set_expand(png);
  png_set_scale_16(png);
  const int passes = png_set_interlace_handling(png);
  png_read_update_info(png, reader.info);
  job.pixels.create(job.size, CV_8UC(png_get_channels(png, reader.info)));
  for (int pass = 0; pass < passes; ++pass) {
    for (int y = 0; y < job.size.height; ++y) png_read_row(png, job.pixels.ptr(y), nullptr);
  }
}

}  // namespace swaflow::detail
