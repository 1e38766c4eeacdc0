#pragma once

#include <array>
#include <exception>
#include <limits>

#include <swaflow/datasets/video/ffmpeg/libav.hpp>
#include <swaflow/datasets/video/video.hpp>

namespace swaflow::ffmpeg {

inline constexpr Milliseconds never = std::numeric_limits<Milliseconds>::max();

/// What decoding needs to know of a video. Its clips share it.
struct Stream {
  const AVCodec* codec = nullptr;
  std::shared_ptr<AVCodecParameters> parameters{};
  std::uint64_t max_pixels = 0;
  /// The container's. If it is 0, each frame has its own.
  AVRational pixel_aspect{};
  std::optional<std::array<std::int32_t, 9>> display_matrix{};
  /// The packets' times are in decoding order, as for H.264 in AVI, so frames take them in the order of their output.
  bool lacks_display_times = false;
  /// Each packet is one frame with its own time, so it is known which packets a frame does not need.
  bool has_whole_frames = false;

  [[nodiscard]] CodecContext new_context() const;
};

/// A compressed frame.
struct Packet {
  /// Its `pts` and `duration` are in milliseconds. Null where the file has lost some packets.
  PacketPointer data{};
  Milliseconds time = 0;
  /// `Demuxer::shown_until` as of this packet.
  Milliseconds shown_until = 0;
  /// Decoding can start here.
  bool is_key = false;
  /// False for what an edit list has cut out.
  bool is_shown = false;
  /// It belongs to the frame of the packet before it.
  bool is_second_field = false;
  /// False if it is decoded only for other frames' sake.
  bool is_wanted = true;
  /// Only its headers are left, since no wanted frame is predicted from it.
  bool is_pruned = false;
};

/// Gives the packets of a file's main video stream, from its first keyframe on, with times that never start again.
class Demuxer {
 public:
  Demuxer(VideoData data, std::uint64_t max_pixels);
  Demuxer(const Demuxer&) = delete;
  Demuxer& operator=(const Demuxer&) = delete;

  [[nodiscard]] const std::shared_ptr<const Stream>& stream() const { return stream_; }
  [[nodiscard]] std::optional<Milliseconds> duration() const;
  [[nodiscard]] bool has_tag(const char* key) const;
  [[nodiscard]] bool can_seek() const { return is("mov") || is("matroska") || is("avi"); }

  std::optional<Packet> next();
  /// Moves to a keyframe before this time, or else stays.
  void seek(Milliseconds time);
  /// When the last of the frames so far leaves the screen.
  [[nodiscard]] Milliseconds shown_until() const { return shown_until_; }
  /// Once `next` has given nothing: why the video has ended early, if it has.
  [[nodiscard]] std::optional<VideoFrame> early_end() const;

 private:
  struct FreeIo {
    void operator()(AVIOContext* io) const;
  };

  static int read(void* self, std::uint8_t* out, int size) noexcept;
  static std::int64_t move_to(void* self, std::int64_t offset, int from) noexcept;
  void rethrow_fault() const;
  void open_format();
  void choose_stream(std::uint64_t max_pixels);
  [[nodiscard]] bool is(const char* format) const;
  [[nodiscard]] bool claims_more_bytes() const;
  PacketPointer read_packet();
  /// For the next two.
  void parse_header(const AVPacket& packet);
  [[nodiscard]] bool starts_decoding(const AVPacket& packet) const;
  bool completes_frame(bool is_key);
  void carry_extradata(AVPacket& packet);
  Packet timed(PacketPointer data, bool is_key);

  VideoData data_;
  std::int64_t position_ = 0;
  /// A failure of storage, which must not cross FFmpeg as an exception.
  std::exception_ptr fault_;
  std::unique_ptr<AVIOContext, FreeIo> io_;
  std::unique_ptr<AVFormatContext, Free<avformat_close_input>> format_;
  AVStream* video_ = nullptr;
  std::shared_ptr<const Stream> stream_;
  std::unique_ptr<AVCodecParserContext, Free<av_parser_close>> parser_;
  CodecContext parser_context_;
  /// If the last packet began a frame with one field.
  std::optional<AVPictureStructure> first_field_;

  /// The stream's timestamp at time 0.
  std::optional<std::int64_t> origin_;
  /// Makes up for timestamps that have jumped.
  Milliseconds offset_ = 0;
  std::optional<Milliseconds> last_key_;
  Milliseconds last_time_ = 0, latest_shown_ = 0, shown_until_ = 0;
  /// The last packet of any stream in the file.
  std::int64_t packet_start_ = -1, packet_end_ = -1;
  bool skipped_bytes_ = false;
  /// In MPEG-TS, FFmpeg flags a packet as corrupt this many packets before the first that follows the loss.
  static constexpr std::int64_t corrupt_flag_lead = 2;
  std::int64_t packets_since_corrupt_ = corrupt_flag_lead;
  std::vector<std::uint8_t> extradata_;
  /// Read already, and due next.
  std::optional<Packet> pending_;
  bool ended_ = false, cut_off_ = false, failed_ = false;
};

}  // namespace swaflow::ffmpeg
