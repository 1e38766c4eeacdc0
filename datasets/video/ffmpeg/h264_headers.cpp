#include <swaflow/datasets/video/ffmpeg/h264_headers.hpp>

#include <algorithm>

namespace swaflow::ffmpeg::h264 {
namespace {

enum UnitType : std::uint8_t { plain_slice = 1, idr_slice = 5, sequence_set = 7, picture_set = 8 };
enum SliceType : std::uint8_t { p_slice, b_slice, i_slice, slice_types = 5 };

constexpr std::array profiles_without_format{66, 77, 88};
constexpr int max_sequence_id = 31, max_parameters_id = 255, max_references = 16;
/// The fields of a slice header that follow those read here take fewer bytes than this.
constexpr std::size_t rest_of_header = 16;

void require(bool condition) {
  if (!condition) throw Unsupported();
}

template <class T>
const T& required(const std::map<int, T>& sets, int id) {
  require(sets.contains(id));
  return sets.at(id);
}

Bytes take(Bytes& bytes, std::size_t count) {
  require(count <= bytes.size());
  const Bytes taken = bytes.first(count);
  bytes = bytes.subspan(count);
  return taken;
}

/// A NAL unit that follows its big-endian length.
Bytes take_unit(Bytes& bytes, std::size_t length_bytes) {
  std::size_t length = 0;
  for (const std::uint8_t byte : take(bytes, length_bytes)) length = length << 8 | byte;
  require(length > 0);
  return take(bytes, length);
}

int type_of(Bytes unit) { return unit[0] & 31; }

/// Reads the fields of a NAL unit.
class BitReader {
 public:
  explicit BitReader(Bytes unit) : unit_(unit) {}

  bool flag() {
    if (bits_left_ == 0) next_byte();
    --bits_left_;
    return (unit_[at_] >> bits_left_ & 1) != 0;
  }

  int bits(int count) {
    int value = 0;
    for (int i = 0; i < count; ++i) value = value << 1 | int(flag());
    return value;
  }

  /// An Exp-Golomb code.
  int number(int most = 1 << max_zeros) {
    int zeros = 0;
    for (; !flag(); ++zeros) require(zeros < max_zeros);
    const int value = (1 << zeros) - 1 + bits(zeros);
    require(value <= most);
    return value;
  }

  int signed_number() {
    const int code = number();
    return code % 2 == 1 ? (code + 1) / 2 : -code / 2;
  }

  void skip_numbers(int count) {
    for (int i = 0; i < count; ++i) number();
  }

  [[nodiscard]] std::size_t bytes_read() const { return at_ + 1; }

 private:
  static constexpr int max_zeros = 24;

  void next_byte() {
    ++at_;
    // The encoder puts a 3 after two zero bytes, so that nothing looks like a start code.
    if (at_ >= 3 && at_ < unit_.size() && unit_[at_] == 3 && unit_[at_ - 1] == 0 && unit_[at_ - 2] == 0) ++at_;
    require(at_ < unit_.size());
    bits_left_ = 8;
  }

  Bytes unit_;
  std::size_t at_ = 0;
  int bits_left_ = 0;
};

void skip_scaling_lists(BitReader& in, int lists) {
  constexpr int small_lists = 6;
  for (int list = 0; list < lists; ++list) {
    if (!in.flag()) continue;
    const int size = list < small_lists ? 16 : 64;
    int scale = 8;
    for (int i = 0; i < size && scale != 0; ++i) scale = (scale + in.signed_number()) & 255;
  }
}

int wrapped(int frame_number, const Sequence& sequence) {
  return frame_number & ((1 << sequence.frame_number_bits) - 1);
}

void read_reordering(BitReader& in, const Slice& slice, ReferenceList& list) {
  enum Step : std::uint8_t { back, forward, long_term, end };
  if (list.size == 0 || !in.flag()) return;
  int frame_number = slice.frame_number;
  for (int step = in.number(end); step != end; step = in.number(end)) {
    require(step != long_term && list.first.size() < list.size);
    const int distance = in.number() + 1;
    frame_number = wrapped(frame_number + (step == back ? -distance : distance), slice.sequence);
    list.first.push_back(frame_number);
  }
}

void skip_weights(BitReader& in, const Slice& slice) {
  const bool has_chroma = slice.sequence.has_chroma;
  in.skip_numbers(has_chroma ? 2 : 1);
  for (std::size_t i = 0; i < slice.lists[0].size + slice.lists[1].size; ++i) {
    if (in.flag()) in.skip_numbers(2);
    if (has_chroma && in.flag()) in.skip_numbers(4);
  }
}

void read_marking(BitReader& in, Slice& slice) {
  if (slice.is_idr) {
    in.flag();
    const bool is_long_term = in.flag();
    return require(!is_long_term);
  }
  if (!in.flag()) return;
  // Operation 0 ends the list, 1 releases a frame, and the others concern long-term references.
  while (in.number(1) == 1) {
    require(slice.released.size() < max_references);
    slice.released.push_back(wrapped(slice.frame_number - in.number() - 1, slice.sequence));
  }
  require(!slice.released.empty());
}

}  // namespace

HeaderParser::HeaderParser(Bytes configuration) {
  const Bytes head = take(configuration, 6);
  require(head[0] == 1);
  length_bytes_ = (head[4] & 3) + 1;
  for (int i = 0; i < (head[5] & 31); ++i) read_sequence(take_unit(configuration, 2));
  const int parameter_sets = take(configuration, 1)[0];
  for (int i = 0; i < parameter_sets; ++i) read_parameters(take_unit(configuration, 2));
}

AccessUnit HeaderParser::parse(Bytes packet) {
  AccessUnit found;
  while (!packet.empty()) {
    const Bytes unit = take_unit(packet, length_bytes_);
    const int type = type_of(unit);
    if (type == plain_slice || type == idr_slice) {
      found.slices.push_back(read_slice(unit));
      continue;
    }
    // The types between the two are partitions of a slice.
    require(type > idr_slice);
    if (type == sequence_set) read_sequence(unit);
    if (type == picture_set) read_parameters(unit);
    found.others.push_back(unit);
  }
  return found;
}

std::vector<std::uint8_t> HeaderParser::join(std::span<const Bytes> units) const {
  std::vector<std::uint8_t> packet;
  for (const Bytes unit : units) {
    for (std::size_t i = length_bytes_; i > 0; --i) packet.push_back(std::uint8_t(unit.size() >> 8 * (i - 1)));
    packet.insert(packet.end(), unit.begin(), unit.end());
  }
  return packet;
}

void HeaderParser::read_sequence(Bytes unit) {
  BitReader in(unit);
  Sequence sequence;
  const int profile = in.bits(8);
  in.bits(16);  // Constraints and level.
  const int id = in.number(max_sequence_id);
  if (std::ranges::count(profiles_without_format, profile) == 0) {
    constexpr int full_chroma = 3;
    const int chroma_format = in.number(full_chroma);
    sequence.has_chroma = chroma_format != 0;
    const bool has_separate_planes = chroma_format == full_chroma && in.flag();
    require(!has_separate_planes);
    in.skip_numbers(2);  // Bit depths.
    in.flag();           // Lossless.
    if (in.flag()) skip_scaling_lists(in, chroma_format == full_chroma ? 12 : 8);
  }
  sequence.frame_number_bits = in.number(12) + 4;
  const int order_type = in.number(2);
  require(order_type != 1);
  if (order_type == 0) sequence.order_bits = in.number(12) + 4;
  sequence.max_references = std::max(1, in.number(max_references));
  in.flag();           // Gaps in the frame numbers.
  in.skip_numbers(2);  // Width and height.
  const bool is_progressive = in.flag();
  require(is_progressive);
  sequences_[id] = sequence;
}

void HeaderParser::read_parameters(Bytes unit) {
  BitReader in(unit);
  const int id = in.number(max_parameters_id);
  Parameters parameters{required(sequences_, in.number())};
  // A CAVLC slice that is cut short can fail inside a macroblock, and FFmpeg then adds its coefficients to the next
  // frame. With CABAC, any bits are valid coefficients.
  const bool is_cabac = in.flag();
  require(is_cabac);
  parameters.has_field_order = in.flag();
  const bool has_slice_groups = in.number() > 0;
  require(!has_slice_groups);
  for (std::size_t& size : parameters.list_sizes) size = in.number(2 * max_references - 1) + 1;
  parameters.weights_p = in.flag();
  parameters.weights_b = in.bits(2) == 1;
  in.skip_numbers(3);  // Quantisers.
  in.bits(2);          // Deblocking and intra prediction.
  const bool has_redundant_slices = in.flag();
  require(!has_redundant_slices);
  parameters_[id] = parameters;
}

Slice HeaderParser::read_slice(Bytes unit) const {
  BitReader in(unit);
  in.number();  // The first macroblock.
  const int type = in.number() % slice_types;
  require(type <= i_slice);
  const Parameters& parameters = required(parameters_, in.number());
  Slice slice{.sequence = parameters.sequence, .is_idr = type_of(unit) == idr_slice, .is_reference = unit[0] >> 5 != 0};
  slice.frame_number = in.bits(slice.sequence.frame_number_bits);
  if (slice.is_idr) in.number();
  slice.order = in.bits(slice.sequence.order_bits);
  if (slice.sequence.order_bits > 0 && parameters.has_field_order) {
    const int bottom_field_delay = in.signed_number();
    require(bottom_field_delay >= 0);
  }
  if (type == b_slice) in.flag();  // The mode of direct prediction.
  if (type != i_slice) {
    const bool has_own_sizes = in.flag();
    for (int list = 0; list < (type == b_slice ? 2 : 1); ++list) {
      slice.lists[list].size = has_own_sizes ? in.number(max_references - 1) + 1 : parameters.list_sizes[list];
    }
    for (ReferenceList& list : slice.lists) read_reordering(in, slice, list);
    if (type == b_slice ? parameters.weights_b : parameters.weights_p) skip_weights(in, slice);
  }
  if (slice.is_reference) read_marking(in, slice);
  slice.header = unit.first(std::min(unit.size(), in.bytes_read() + rest_of_header));
  return slice;
}

}  // namespace swaflow::ffmpeg::h264
