#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <utility>

#include <jpeglib.h>

#include <jerror.h>

#include <swaflow/datasets/codecs/indexed_jpeg.hpp>
#include <swaflow/datasets/codecs/orientation.hpp>
#include <swaflow/datasets/codecs/pixel_pool.hpp>

namespace swaflow::detail {
namespace {

constexpr int max_scans = 500;
constexpr unsigned max_scale_denominator = 8;
/// So many zero bytes in a row are a hole that a download or a recovery left.
constexpr std::size_t hole_bytes = 256;

/// libjpeg with its complaints turned into exceptions.
class JpegReader : public jpeg_decompress_struct {
 public:
  JpegReader() : jpeg_decompress_struct{} {
    err = jpeg_std_error(&errors_);
    errors_.error_exit = fail;
    errors_.emit_message = warn;
    client_data = this;
    jpeg_create_decompress(this);
    monitor_.progress_monitor = limit_scans;
    progress = &monitor_;
  }
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;
  ~JpegReader() { jpeg_destroy_decompress(this); }

  /// Zeros are valid Huffman data, so libjpeg would decode a hole in silence. Call it after the header: it ends the
  /// input where a hole begins, which does no harm where the zeros only pad a whole image.
  void stop_at_hole() {
    static constexpr std::array<char, hole_bytes> hole{};
    const std::string_view data(reinterpret_cast<const char*>(src->next_input_byte), src->bytes_in_buffer);
    const auto* first = static_cast<const char*>(::memmem(data.data(), data.size(), hole.data(), hole.size()));
    has_hole_ = first != nullptr;
    // Where zeros may be true data, only those that end the file are surely not.
    const std::size_t end = has_hole_ && !zeros_may_be_data() ? first - data.data() : data.find_last_not_of('\0') + 1;
    constexpr std::size_t zeros_that_may_end_a_scan = 8;
    src->bytes_in_buffer = std::min(data.size(), end + zeros_that_may_end_a_scan);
  }

  /// A file that ends between two scans, or inside an arithmetic one, draws no other warning than one that only lacks
  /// its end marker.
  void check_scans() const {
    if (!ran_out_) return;
    bool complete = arith_code == FALSE;
    for (int c = 0; c < num_components; ++c) {
      complete &=
          progressive_mode ? std::ranges::count(coef_bits[c], 0) == DCTSIZE2 : comp_info[c].quant_table != nullptr;
    }
    if (!complete) throw cut_short();
  }

 private:
  static JpegReader& of(j_common_ptr common) { return *static_cast<JpegReader*>(common->client_data); }
  static BadItem cut_short() { return BadItem("truncated", "The JPEG data ends before the image does."); }

  /// A flat area is all zeros in a progressive scan, and where the shortest code is the one for "end of block".
  [[nodiscard]] bool zeros_may_be_data() const {
    if (progressive_mode != FALSE || arith_code != FALSE || comps_in_scan < num_components) return true;
    return std::all_of(comp_info, comp_info + num_components, [&](const jpeg_component_info& component) {
      const JHUFF_TBL* table = component.ac_tbl_no < NUM_HUFF_TBLS ? ac_huff_tbl_ptrs[component.ac_tbl_no] : nullptr;
      return table == nullptr || table->huffval[0] == 0;
    });
  }

  static void fail(j_common_ptr common) {
    if (of(common).ran_out_) throw cut_short();
    std::array<char, JMSG_LENGTH_MAX> text{};
    common->err->format_message(common, text.data());
    throw BadItem(common->err->msg_code == JERR_IMAGE_TOO_BIG ? "too_large" : "unreadable", "JPEG: ", text.data(), ".");
  }

  static void warn(j_common_ptr common, int /*level*/) {
    JpegReader& reader = of(common);
    const auto& numbers = common->err->msg_parm.i;
    switch (common->err->msg_code) {
      case JWRN_JPEG_EOF: reader.ran_out_ = true; break;
      case JWRN_HIT_MARKER: throw cut_short();
      case JWRN_HUFF_BAD_CODE:
      case JWRN_ARITH_BAD_CODE:
      case JWRN_MUST_RESYNC: return fail(common);
      case JWRN_EXTRANEOUS_DATA:
        // A hole has made a scan end early, or has swallowed the start of the next.
        if (!reader.has_hole_ || std::cmp_less(numbers[0], hole_bytes)) break;
        if (numbers[1] != JPEG_EOI) throw cut_short();
        // Zeros before the end marker are only padding if no scan is missing.
        reader.ran_out_ = reader.arith_code == FALSE;
        break;
      default: break;
    }
  }

  /// Each scan costs a pass over the image, however few bytes it has.
  static void limit_scans(j_common_ptr common) {
    if (of(common).input_scan_number > max_scans) {
      throw BadItem("unreadable", "The JPEG has over ", max_scans, " scans.");
    }
  }

  jpeg_error_mgr errors_{};
  jpeg_progress_mgr monitor_{};
  bool ran_out_ = false;
  bool has_hole_ = false;
};

Orientation orientation_of(const JpegReader& jpeg) {
  std::string_view exif;
  std::string_view xmp;
  for (const auto* marker = jpeg.marker_list; marker != nullptr; marker = marker->next) {
    const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (exif.empty() && data.starts_with("Exif")) exif = data;
    if (data.starts_with("http://ns.adobe.com/xap/1.0/")) xmp = data;
  }
  return orientation_in(exif, xmp);
}

/// The inks are stored inverted, as Adobe does.
cv::Mat rgb_of_cmyk(const cv::Mat& cmyk) {
  cv::Mat rgb(cmyk.size(), CV_8UC3);
  for (std::size_t i = 0; i < cmyk.total(); ++i) {
    const auto* inks = cmyk.data + 4 * i;
    for (int c = 0; c < 3; ++c) rgb.data[3 * i + c] = (inks[c] * inks[3] + 127) / 255;
  }
  return rgb;
}

void decode_with_index(Decoding& job, IndexedJpeg& index, cv::Rect part, int step) {
  const Image image = index.decode(part, step);
  job.pixels = image.pixels;
  job.covers = image.covers;
}

/// Decodes the whole image. Null if it is of another kind or has a fault, which libjpeg then names or forgives.
std::shared_ptr<IndexedJpeg> decode_and_index(Decoding& job, const JpegReader& jpeg, int step) try {
  auto index = std::make_shared<IndexedJpeg>(jpeg);
  decode_with_index(job, *index, job.covers, step);
  return index;
} catch (const IrregularJpeg&) {
  return nullptr;
}

}  // namespace

void decode_jpeg(Decoding& job) {
  JpegReader jpeg;
  jpeg_mem_src(&jpeg, reinterpret_cast<const unsigned char*>(job.bytes.data()), job.bytes.size());
  jpeg_save_markers(&jpeg, JPEG_APP0 + 1, 0xffff);
  jpeg_read_header(&jpeg, TRUE);
  if (jpeg.data_precision != 8) throw BadItem("unsupported", jpeg.data_precision, "-bit JPEG is not supported.");
  if (jpeg.out_color_space == JCS_UNKNOWN) throw BadItem("unsupported", "The JPEG's colour space is not supported.");
  job.orientation = orientation_of(jpeg);
  const bool wanted = job.admit(jpeg.image_width, jpeg.image_height, 0);

  const cv::Rect asked = job.orientation.as_stored(job.options.region, job.size) & job.covers;
  const cv::Rect part = asked.empty() ? job.covers : asked;
  const int longest = std::max(part.width, part.height);
  jpeg.scale_num = jpeg.scale_denom = 1;
  while (job.options.at_least > 0 && jpeg.scale_denom < max_scale_denominator &&
         longest / int(2 * jpeg.scale_denom) >= job.options.at_least) {
    jpeg.scale_denom *= 2;
  }
  jpeg_calc_output_dimensions(&jpeg);
  // A lossless JPEG cannot be scaled.
  const int step =
      jpeg.output_width == jpeg.image_width && jpeg.output_height == jpeg.image_height ? 1 : int(jpeg.scale_denom);
  const std::uint64_t coefficients = jpeg_has_multiple_scans(&jpeg) ? job.size.area() : 0;
  job.memory = 2 * jpeg.num_components * (part.area() / (step * step) + coefficients);
  if (!wanted) return;

  const bool is_whole = part == job.covers;
  // All of the image at full size gains nothing from the index, and should have the pixels that other programs see.
  if (job.index && *job.index && (step > 1 || !is_whole)) return decode_with_index(job, **job.index, part, step);
  jpeg.stop_at_hole();
  if (job.index && step > 1 && is_whole) {
    *job.index = decode_and_index(job, jpeg, step);
    if (*job.index) return;
  }
  jpeg_start_decompress(&jpeg);
  jpeg.check_scans();
  const int top = part.y / step;
  JDIMENSION left = part.x / step;
  JDIMENSION width = (part.br().x + step - 1) / step - left;
  if (width < jpeg.output_width) jpeg_crop_scanline(&jpeg, &left, &width);
  if (top > 0) jpeg_skip_scanlines(&jpeg, top);
  job.pixels = pooled_pixels({int(width), (part.br().y + step - 1) / step - top}, CV_8UC(jpeg.output_components));
  for (int y = 0; y < job.pixels.rows; ++y) {
    auto* row = job.pixels.ptr(y);
    jpeg_read_scanlines(&jpeg, &row, 1);
  }
  jpeg.check_scans();
  job.covers = {cv::Point(int(left), top) * step, job.pixels.size() * step};
  if (jpeg.out_color_space == JCS_CMYK) job.pixels = rgb_of_cmyk(job.pixels);
}

}  // namespace swaflow::detail
