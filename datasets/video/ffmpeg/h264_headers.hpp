#pragma once

#include <array>
#include <cstdint>
#include <exception>
#include <map>
#include <span>
#include <vector>

// The parts of H.264's headers (ITU-T H.264, 7.3) that say which frames a frame is predicted from. FFmpeg's interface
// does not give them.
namespace swaflow::ffmpeg::h264 {

using Bytes = std::span<const std::uint8_t>;

/// The stream is damaged, or uses CAVLC, fields, long-term references or a rare feature.
struct Unsupported : std::exception {};

/// From a sequence parameter set.
struct Sequence {
  bool has_chroma = true;
  int frame_number_bits = 0;
  /// 0 if frames are shown in the order of decoding.
  int order_bits = 0;
  std::size_t max_references = 0;
};

/// A list of reference frames.
struct ReferenceList {
  std::size_t size = 0;
  /// The frame numbers that are moved to its front.
  std::vector<int> first{};
};

struct Slice {
  Sequence sequence{};
  /// The NAL unit's header and enough bytes for the slice's.
  Bytes header{};
  bool is_idr = false, is_reference = false;
  int frame_number = 0;
  /// The low bits of the picture order count.
  int order = 0;
  /// A P slice has the first, and a B slice both.
  std::array<ReferenceList, 2> lists{};
  /// The frame numbers that are no longer references after this frame.
  std::vector<int> released{};
};

/// One packet of an MP4 or Matroska file.
struct AccessUnit {
  std::vector<Slice> slices{};
  /// The other NAL units.
  std::vector<Bytes> others{};
};

/// Reads a stream's packets in order. All but `join` throw Unsupported.
class HeaderParser {
 public:
  /// Takes the container's `avcC` record.
  explicit HeaderParser(Bytes configuration);

  AccessUnit parse(Bytes packet);
  /// A packet of these NAL units.
  [[nodiscard]] std::vector<std::uint8_t> join(std::span<const Bytes> units) const;

 private:
  /// From a picture parameter set.
  struct Parameters {
    Sequence sequence{};
    std::array<std::size_t, 2> list_sizes{};
    bool has_field_order = false, weights_p = false, weights_b = false;
  };

  void read_sequence(Bytes unit);
  void read_parameters(Bytes unit);
  [[nodiscard]] Slice read_slice(Bytes unit) const;

  std::size_t length_bytes_ = 0;
  std::map<int, Sequence> sequences_;
  std::map<int, Parameters> parameters_;
};

}  // namespace swaflow::ffmpeg::h264
