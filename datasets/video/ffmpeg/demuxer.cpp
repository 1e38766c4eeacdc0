#include <swaflow/datasets/video/ffmpeg/demuxer.hpp>

#include <algorithm>
#include <utility>

#include <swaflow/core/text.hpp>

namespace swaflow::ffmpeg {
namespace {

constexpr AVRational millisecond{1, 1000};
/// Damaged timestamps are held to this, about 35 years, so that sums of them cannot overflow.
constexpr Milliseconds latest = Milliseconds{1} << 40;
/// In a format whose timestamps may jump, as where two recordings are joined, a longer gap is such a jump.
constexpr Milliseconds longest_gap = 10'000;
/// An index goes by decoding times, which are earlier than display times.
constexpr Milliseconds seek_margin = 2'000;
/// More bytes between two packets than their headers take, with a gap this long in the video, mean lost packets.
constexpr std::int64_t most_header_bytes = 128;
constexpr Milliseconds shortest_loss = 100;

Milliseconds in_milliseconds(std::int64_t ticks, const AVStream& stream) {
  return std::clamp(av_rescale_q(ticks, stream.time_base, millisecond), -latest, latest);
}

}  // namespace

/// The video's next packet, or null at the end.
PacketPointer Demuxer::read_packet() {
  for (PacketPointer packet = new_packet(); !ended_; av_packet_unref(packet.get())) {
    const int result = av_read_frame(format_.get(), packet.get());
    rethrow_fault();
    const bool is_short = result >= 0 && (packet->flags & AV_PKT_FLAG_CORRUPT) != 0 && can_seek();
    cut_off_ = is_short && std::uint64_t(position_) >= data_.size;
    failed_ = result < 0 && result != AVERROR_EOF && result != AVERROR(EAGAIN);
    ended_ = cut_off_ || failed_ || result == AVERROR_EOF;
    if (ended_ || result < 0) continue;

    if (packet->pos != packet_start_) {
      skipped_bytes_ |= is("matroska") && packet_end_ >= 0 && packet->pos > packet_end_ + most_header_bytes;
      packet_start_ = packet->pos;
      packet_end_ = packet->pos;
    }
    packet_end_ += packet->size;
    if (packet->stream_index == video_->index && packet->size > 0) return packet;
  }
  return nullptr;
}

void Demuxer::parse_header(const AVPacket& packet) {
  if (!parser_) return;
  std::uint8_t* frame = nullptr;
  int size = 0;
  av_parser_parse2(parser_.get(), parser_context_.get(), &frame, &size, packet.data, packet.size, AV_NOPTS_VALUE,
                   AV_NOPTS_VALUE, 0);
}

/// With H.264's intra refresh, a so-called keyframe only begins to rebuild the picture.
bool Demuxer::starts_decoding(const AVPacket& packet) const {
  if ((packet.flags & AV_PKT_FLAG_KEY) == 0) return false;
  return !parser_ || !last_key_ || parser_->pict_type == AV_PICTURE_TYPE_I;
}

/// Field-coded H.264 may have a packet for each field. Where a packet holds both, the parser reports the first.
bool Demuxer::completes_frame(bool is_key) {
  if (!parser_) return false;
  const AVPictureStructure structure = parser_->picture_structure;
  const bool is_field = structure == AV_PICTURE_STRUCTURE_TOP_FIELD || structure == AV_PICTURE_STRUCTURE_BOTTOM_FIELD;
  const bool is_second = is_field && !is_key && first_field_ && *first_field_ != structure;
  first_field_ = is_field && !is_second ? std::optional(structure) : std::nullopt;
  return is_second;
}

/// A file announces new parameters of the codec once, and each decoder that starts later needs them.
void Demuxer::carry_extradata(AVPacket& packet) {
  std::size_t size = 0;
  if (const std::uint8_t* given = av_packet_get_side_data(&packet, AV_PKT_DATA_NEW_EXTRADATA, &size)) {
    extradata_.assign(given, given + size);
  } else if (!extradata_.empty() && (packet.flags & AV_PKT_FLAG_KEY) != 0) {
    std::ranges::copy(extradata_,
                      allocated(av_packet_new_side_data(&packet, AV_PKT_DATA_NEW_EXTRADATA, extradata_.size())));
  }
}

Packet Demuxer::timed(PacketPointer data, bool is_key) {
  const bool has_pts = data->pts != AV_NOPTS_VALUE && !stream_->lacks_display_times;
  const std::int64_t stamp = has_pts ? data->pts : data->dts;
  Milliseconds time = last_time_;
  if (stamp != AV_NOPTS_VALUE) {
    if (!origin_) origin_ = stamp;
    time = in_milliseconds(av_sat_sub64(stamp, *origin_), *video_) + offset_;
  }
  if (is_key && last_key_ && !is("mov")) {
    const bool may_jump = (format_->iformat->flags & AVFMT_TS_DISCONT) != 0;
    if (time <= *last_key_ || (may_jump && std::abs(time - shown_until_) > longest_gap)) {
      offset_ = std::clamp(offset_ + shown_until_ - time, -latest, latest);
      time = shown_until_;
    }
  }
  if (is_key) last_key_ = time;
  last_time_ = time;

  const bool is_shown = (data->flags & AV_PKT_FLAG_DISCARD) == 0;
  data->pts = has_pts ? time : AV_NOPTS_VALUE;
  data->dts = AV_NOPTS_VALUE;
  data->duration = std::max<Milliseconds>(1, in_milliseconds(data->duration, *video_));
  // An earlier frame's duration may reach further, since in MP4 it is the step to the next packet in decoding order.
  if (is_shown && time >= latest_shown_) {
    latest_shown_ = time;
    shown_until_ = time + data->duration;
  }
  return {std::move(data), time, shown_until_, is_key, is_shown};
}

std::optional<Packet> Demuxer::next() {
  if (pending_) return std::exchange(pending_, {});
  while (PacketPointer data = read_packet()) {
    carry_extradata(*data);
    parse_header(*data);
    const bool is_key = starts_decoding(*data);
    if (!is_key && !last_key_) continue;
    const Milliseconds expected = shown_until_;
    const bool may_follow_loss = std::exchange(skipped_bytes_, false) && last_key_;
    const bool follows_corrupt = ++packets_since_corrupt_ == corrupt_flag_lead;
    if ((data->flags & AV_PKT_FLAG_CORRUPT) != 0 && packets_since_corrupt_ >= corrupt_flag_lead)
      packets_since_corrupt_ = 0;
    Packet packet = timed(std::move(data), is_key);
    packet.is_second_field = completes_frame(is_key);
    // Where two recordings are joined, a packet is flagged too, but the video goes on with a keyframe and no gap.
    const bool has_gap = packet.time >= expected + shortest_loss;
    if (!(follows_corrupt && !is_key) && !((follows_corrupt || may_follow_loss) && has_gap)) return packet;
    pending_ = std::move(packet);
    return Packet{.time = expected};
  }
  return {};
}

void Demuxer::seek(Milliseconds time) {
  if (!can_seek() || time <= seek_margin) return;
  const std::int64_t stamp = av_sat_add64(*origin_, av_rescale_q(time - seek_margin, millisecond, video_->time_base));
  const int result = av_seek_frame(format_.get(), video_->index, stamp, AVSEEK_FLAG_BACKWARD);
  rethrow_fault();
  if (result < 0) return;
  pending_.reset();
  last_key_.reset();
  packet_end_ = -1;
}

std::optional<VideoFrame> Demuxer::early_end() const {
  const std::string place = cat(" after ", seconds_text(shown_until_), " s.");
  if (cut_off_ || claims_more_bytes()) return VideoFrame{shown_until_, {}, "truncated", "The video is cut off" + place};
  if (failed_) return VideoFrame{shown_until_, {}, "unreadable", "The video cannot be read" + place};
  return {};
}

}  // namespace swaflow::ffmpeg
