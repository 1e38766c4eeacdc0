#include <tiffio.h>

#include <array>
#include <cstdio>
#include <memory>

#include <opencv2/core.hpp>

#include <swaflow/datasets/codecs/codecs.hpp>

namespace swaflow::detail {
namespace {

/// The file as libtiff sees it, and its first complaint.
struct Source {
  std::string_view bytes;
  toff_t position = 0;
  std::string error{};

  static Source& of(void* handle) { return *static_cast<Source*>(handle); }
  static tmsize_t read(void* handle, void* out, tmsize_t count) {
    auto& self = of(handle);
    const auto copied =
        self.bytes.copy(static_cast<char*>(out), count, std::min<toff_t>(self.position, self.bytes.size()));
    self.position += copied;
    return static_cast<tmsize_t>(copied);
  }
  static toff_t size(void* handle) { return of(handle).bytes.size(); }
  static toff_t seek(void* handle, toff_t offset, int from) {
    auto& position = of(handle).position;
    if (from != SEEK_CUR) position = from == SEEK_END ? size(handle) : 0;
    return position += offset;
  }
  static int complain(TIFF* /*tiff*/, void* handle, const char* /*module*/, const char* format, va_list values) {
    std::array<char, 200> text{};
    std::vsnprintf(text.data(), text.size(), format, values);
    if (of(handle).error.empty()) of(handle).error = text.data();
    return 1;
  }
};

auto open_tiff(Source& source, std::uint64_t max_allocation) {
  const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(TIFFOpenOptionsAlloc(),
                                                                             TIFFOpenOptionsFree);
  TIFFOpenOptionsSetMaxSingleMemAlloc(options.get(), static_cast<tmsize_t>(max_allocation));
  TIFFOpenOptionsSetErrorHandlerExtR(options.get(), Source::complain, &source);
  TIFFOpenOptionsSetWarningHandlerExtR(
      options.get(), [](TIFF*, void*, const char*, const char*, va_list) { return 1; }, nullptr);
  auto* tiff = TIFFClientOpenExt(
      "", "rm", &source, Source::read, [](void*, void*, tmsize_t) { return tmsize_t{-1}; }, Source::seek,
      [](void*) { return 0; }, Source::size, nullptr, nullptr, options.get());
  return std::unique_ptr<TIFF, void (*)(TIFF*)>(tiff, TIFFClose);
}

bool is_cut_short(TIFF* tiff, std::uint64_t file_size) {
  const auto count = TIFFIsTiled(tiff) != 0 ? TIFFNumberOfTiles(tiff) : TIFFNumberOfStrips(tiff);
  return count > 0 && TIFFGetStrileOffset(tiff, count - 1) + TIFFGetStrileByteCount(tiff, count - 1) > file_size;
}

}  // namespace

void decode_tiff(Decoding& job) {
  Source source{job.bytes};
  const auto tiff = open_tiff(source, 8 * std::min<std::uint64_t>(job.options.max_pixels, 1U << 31) + (1 << 20));
  const auto damaged = [&] { return BadItem("unreadable", "TIFF: ", source.error, "."); };
  if (!tiff) throw damaged();
  // A chain of pages that breaks off counts one more, so that the loss is reported.
  job.pages = static_cast<int>(TIFFNumberOfDirectories(tiff.get()));
  job.pages = std::max(1, job.pages + (source.error.empty() ? 0 : 1));
  if (job.options.page > 0 && job.options.page < job.pages && TIFFSetDirectory(tiff.get(), job.options.page) == 0) {
    throw damaged();
  }
  source.error.clear();

  TIFFRGBAImage image{};
  std::array<char, 1024> reason{};
  if (TIFFRGBAImageBegin(&image, tiff.get(), 1, reason.data()) == 0) {
    throw BadItem("unsupported", "This kind of TIFF is not supported (", reason.data(),
                  "). Export it as 8 or 16 bits.");
  }
  const std::unique_ptr<TIFFRGBAImage, void (*)(TIFFRGBAImage*)> ending(&image, TIFFRGBAImageEnd);
  // libtiff only mirrors, and never transposes, so it is told to leave the rows alone.
  image.req_orientation = image.orientation;
  job.orientation = Orientation::of_tag(image.orientation);
  if (!job.admit(image.width, image.height, 10)) return;

  cv::Mat rgba(job.size, CV_8UC4);
  if (TIFFRGBAImageGet(&image, rgba.ptr<std::uint32_t>(), image.width, image.height) == 0) {
    if (is_cut_short(tiff.get(), job.bytes.size()))
      throw BadItem("truncated", "The TIFF data ends before the picture does.");
    throw damaged();
  }
  const bool gray = image.photometric == PHOTOMETRIC_MINISBLACK || image.photometric == PHOTOMETRIC_MINISWHITE;
  job.premultiplied = !gray || image.isContig == 0 || image.alpha == EXTRASAMPLE_ASSOCALPHA;
  job.pixels = gray ? cv::Mat(job.size, CV_8UC2) : rgba;
  if (gray) cv::mixChannels(rgba, job.pixels, {0, 0, 3, 1});
}

}  // namespace swaflow::detail
