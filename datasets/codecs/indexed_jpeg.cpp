#include <swaflow/datasets/codecs/indexed_jpeg.hpp>

#include <cstdio>
#include <utility>

#include <jpeglib.h>

#include <swaflow/core/simd.hpp>
#include <swaflow/datasets/codecs/pixel_pool.hpp>

namespace swaflow::detail {
namespace {

/// Luma may have twice as many samples as chroma, each way.
constexpr int max_sampling = 2;
constexpr int max_blocks = max_sampling * max_sampling + 2;
constexpr int max_dc_symbol = 15, max_ac_symbol = 255;
/// MCUs are decoded so many at a time, so that their pixels stay in the cache.
constexpr int run_length = 16;

void require(bool condition) {
  if (!condition) throw IrregularJpeg();
}

HuffmanTable table_of(std::span<JHUFF_TBL* const> tables, std::size_t number, int max_symbol) {
  require(number < tables.size() && tables[number] != nullptr);
  require(std::ranges::max(tables[number]->huffval) <= max_symbol);
  return {std::span(tables[number]->bits).subspan<1>(), tables[number]->huffval};
}

/// Samples are centred on 0.
float clipped(float sample) { return std::clamp(sample, -128.0F, 127.0F); }
std::uint8_t to_byte(float sample) { return int(clipped(sample) + 128.5F); }

void to_gray(const float* luma, int width, std::uint8_t* __restrict out) {
  std::transform(luma, luma + width, out, to_byte);
}

void to_rgb(const float* luma, const float* blue, const float* red, int width, std::uint8_t* __restrict out) {
  for (int x = 0; x < width; ++x) {
    const float y = clipped(luma[x]);
    const float cb = clipped(blue[x]);
    const float cr = clipped(red[x]);
    out[3 * x] = to_byte(y + 1.402F * cr);
    out[3 * x + 1] = to_byte(y - 0.344136F * cb - 0.714136F * cr);
    out[3 * x + 2] = to_byte(y + 1.772F * cb);
  }
}

/// Fills `part` of `out` from the top left of the planes.
void to_pixels(std::span<const InverseDct> planes, cv::Rect part, cv::Mat& out) {
  for (int y = 0; y < part.height; ++y) {
    std::uint8_t* row = out.ptr(part.y + y, part.x);
    if (planes.size() == 1) {
      to_gray(planes[0].row(y), part.width, row);
    } else {
      to_rgb(planes[0].row(y), planes[1].row(y), planes[2].row(y), part.width, row);
    }
  }
}

cv::Point divided_up(cv::Point point, cv::Size by) {
  return {(point.x + by.width - 1) / by.width, (point.y + by.height - 1) / by.height};
}

}  // namespace

IndexedJpeg::IndexedJpeg(const jpeg_decompress_struct& header)
    : size_(int(header.image_width), int(header.image_height)) {
  const bool is_gray = header.jpeg_color_space == JCS_GRAYSCALE;
  require(is_gray || header.jpeg_color_space == JCS_YCbCr);
  require(!header.progressive_mode && !header.arith_code && header.comps_in_scan == header.num_components);
  components_.reserve(max_components);
  for (int i = 0; i < header.num_components; ++i) {
    const jpeg_component_info& info = header.comp_info[i];
    const cv::Size blocks = is_gray ? cv::Size(1, 1) : cv::Size(info.h_samp_factor, info.v_samp_factor);
    require(header.cur_comp_info[i] == &info && std::max(blocks.width, blocks.height) <= (i == 0 ? max_sampling : 1));
    require(info.quant_tbl_no < NUM_QUANT_TBLS && header.quant_tbl_ptrs[info.quant_tbl_no] != nullptr);
    const HuffmanTable dc = table_of(header.dc_huff_tbl_ptrs, info.dc_tbl_no, max_dc_symbol);
    const HuffmanTable ac = table_of(header.ac_huff_tbl_ptrs, info.ac_tbl_no, max_ac_symbol);
    components_.push_back({{dc, ac}, blocks, std::to_array(header.quant_tbl_ptrs[info.quant_tbl_no]->quantval)});
  }
  mcu_size_ = components_.front().blocks * DCTSIZE;
  mcu_count_ = divided_up(size_, mcu_size_);
  restart_interval_ = header.restart_interval > 0 ? header.restart_interval : mcu_count_.area();
  starts_.reserve(mcu_count_.area() + 1);
  // The copy of the scan then takes no more memory than the pixels would.
  const std::size_t max_bytes = size_.area() * components_.size();
  read_scan(
      {reinterpret_cast<const char*>(header.src->next_input_byte), std::min(header.src->bytes_in_buffer, max_bytes)});
}

void IndexedJpeg::read_scan(std::string_view bytes) {
  constexpr std::size_t padding = (max_blocks + 1) * BlockDecoder::max_bytes;
  constexpr int restart_markers = 8;
  const std::size_t intervals = (mcu_count_.area() + restart_interval_ - 1) / restart_interval_;
  data_.reserve(bytes.size() + padding);
  while (interval_ends_.size() < intervals) {
    const std::size_t at = bytes.find('\xff');
    require(at != std::string_view::npos && at + 1 < bytes.size());
    const auto* first = reinterpret_cast<const std::uint8_t*>(bytes.data());
    const int marker = first[at + 1];
    data_.insert(data_.end(), first, first + at + (marker == 0 ? 1 : 0));
    bytes.remove_prefix(at + 2);
    if (marker == 0) continue;
    const int restart = JPEG_RST0 + int(interval_ends_.size() % restart_markers);
    interval_ends_.push_back(data_.size());
    require(marker == restart || (marker == JPEG_EOI && interval_ends_.size() == intervals));
  }
  data_.resize(data_.size() + padding);
}

void IndexedJpeg::add_start(Start end) {
  const std::size_t done = starts_.size();
  const std::uint64_t limit = 8 * interval_ends_[(done - 1) / restart_interval_];
  require(end.position <= limit);
  if (done % restart_interval_ == 0 || std::cmp_equal(done, mcu_count_.area())) {
    require(limit - end.position < 8);
    end = {limit};
  }
  starts_.push_back(end);
}

void IndexedJpeg::read_mcus(std::size_t first, int count, std::span<InverseDct> planes) {
  for (int x = 0; x < count; ++x) {
    const std::size_t mcu = first + x;
    Start state = starts_.at(mcu);
    BitReader reader(data_.data(), state.position);
    for (std::size_t i = 0; i < planes.size(); ++i) planes[i].read_mcu(components_[i].decoder, reader, state.dc[i], x);
    state.position = reader.position();
    if (mcu + 1 == starts_.size()) add_start(state);
  }
}

Image IndexedJpeg::decode(cv::Rect part, int reduction) {
  const cv::Rect mcus(cv::Point(part.x / mcu_size_.width, part.y / mcu_size_.height), divided_up(part.br(), mcu_size_));
  const cv::Size mcu = mcu_size_ / reduction;
  const cv::Rect place =
      cv::Rect(mcus.x * mcu.width, mcus.y * mcu.height, mcus.width * mcu.width, mcus.height * mcu.height) &
      cv::Rect(cv::Point(), divided_up(size_, {reduction, reduction}));
  std::vector<InverseDct>& planes = planes_[reduction];
  for (const Component& component : std::span(components_).subspan(planes.size())) {
    planes.emplace_back(component.quantization, component.blocks, mcu, run_length);
  }
  cv::Mat pixels = pooled_pixels(place.size(), CV_8UC(int(components_.size())));
  for (int y = 0; y < mcus.height; ++y) {
    for (int x = 0; x < mcus.width; x += run_length) {
      const int count = std::min(run_length, mcus.width - x);
      const cv::Rect run(x * mcu.width, y * mcu.height, count * mcu.width, mcu.height);
      simd::dispatch<simd::Level::avx2>(
          [&] { read_mcus(std::size_t(mcus.y + y) * mcu_count_.width + mcus.x + x, count, planes); });
      simd::dispatch([&] { to_pixels(planes, run & cv::Rect({}, place.size()), pixels); });
    }
  }
  return {.pixels = pixels, .size = size_, .covers = {place.tl() * reduction, place.size() * reduction}};
}

}  // namespace swaflow::detail
