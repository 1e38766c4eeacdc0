#include <swaflow/datasets/codecs/codecs.hpp>

#ifdef SWAFLOW_RAW

#include <libraw/libraw.h>

#include <array>
#include <limits>
#include <memory>
#include <span>

namespace swaflow::detail {
namespace {

/// A preview whose longest side is under this, and under half the sensor's, is a thumbnail. Faces would be missed in
/// it.
constexpr int least_preview_side = 1000;
/// EXIF's orientation for each of LibRaw's.
constexpr std::array exif_orientations{1, 2, 4, 3, 5, 8, 6, 7};

using RawFile = std::unique_ptr<libraw_data_t, void (*)(libraw_data_t*)>;

BadItem cut_short() { return BadItem("truncated", "The camera RAW file ends before its preview does."); }

RawFile open_raw(std::string_view bytes) {
  RawFile raw(libraw_init(LIBRAW_OPTIONS_NO_DATAERR_CALLBACK), libraw_close);
  const int result = raw ? libraw_open_buffer(raw.get(), bytes.data(), bytes.size()) : LIBRAW_UNSUFFICIENT_MEMORY;
  switch (result) {
    case LIBRAW_SUCCESS: return raw;
    case LIBRAW_UNSUFFICIENT_MEMORY: throw std::bad_alloc();
    case LIBRAW_IO_ERROR: throw cut_short();
    case LIBRAW_FILE_UNSUPPORTED:
      throw BadItem("unsupported", "This camera RAW file is of an unknown kind, or damaged. Export it as JPEG.");
    default: throw BadItem("unreadable", "Camera RAW: ", libraw_strerror(result), ".");
  }
}

void decode_preview(Decoding& job) {
  switch (type_of_bytes(job.bytes).codec) {
    case Codec::jpeg: return decode_jpeg(job);
    case Codec::jpeg_xl: return decode_jpeg_xl(job);
    default: throw BadItem("unsupported", "This kind of preview is not supported.");
  }
}

/// Only its header has been read. The sizes that LibRaw lists are often missing, so each preview's own is used.
Decoding largest_preview(const libraw_data_t& raw, std::string_view bytes) {
  Decoding largest;
  bool is_cut_short = false;
  for (const libraw_thumbnail_item_t& item : std::span(raw.thumbs_list.thumblist, raw.thumbs_list.thumbcount)) {
    const std::size_t offset = std::min<std::size_t>(item.toffset, bytes.size());
    is_cut_short |= item.tlength > bytes.size() - offset;
    Decoding preview{bytes.substr(offset, item.tlength), {.max_pixels = std::numeric_limits<int>::max()}, true};
    try {
      decode_preview(preview);
    } catch (const BadItem& bad) {
      if (bad.status() == "too_large") throw;
      continue;
    }
    if (preview.size.area() > largest.size.area()) largest = preview;
  }
  const int side = std::max(largest.size.width, largest.size.height);
  if (side >= least_preview_side || 2 * side >= std::max(raw.sizes.width, raw.sizes.height)) return largest;
  if (is_cut_short) throw cut_short();
  throw BadItem("unsupported", "This camera RAW file has ", side > 0 ? cat("only a ", side, "-pixel") : "no JPEG",
                " preview. Export it as JPEG.");
}

}  // namespace

void decode_raw(Decoding& job) {
  const RawFile raw = open_raw(job.bytes);
  const Decoding preview = largest_preview(*raw, job.bytes);
  job.bytes = preview.bytes;
  // Most previews have no orientation of their own, and lie as the sensor does.
  if (preview.orientation != Orientation{}) return decode_preview(job);
  const Orientation orientation = Orientation::of_tag(exif_orientations[raw->sizes.flip % exif_orientations.size()]);
  job.options.region = orientation.as_stored(job.options.region, preview.size);
  decode_preview(job);
  job.orientation = orientation;
}

}  // namespace swaflow::detail

#else

void swaflow::detail::decode_raw(Decoding& /*job*/) {
  throw BadItem("unsupported", "This build cannot read camera RAW. Build it with SWAFLOW_RAW=ON.");
}

#endif
