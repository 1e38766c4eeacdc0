#include <swaflow/datasets/video/ffmpeg/decoder.hpp>

#include <algorithm>
#include <utility>

#include <swaflow/core/error.hpp>

namespace swaflow::ffmpeg {
namespace {

/// Each thread holds a frame, and more hardly help.
constexpr int most_threads = 8;

/// Whether the frames that are marked as no reference truly are none. In HEVC, a higher temporal layer may use them.
bool marks_references(const AVCodecParameters& codec) {
  constexpr int layers_byte = 21;
  if (codec.codec_id != AV_CODEC_ID_HEVC) return codec.codec_id == AV_CODEC_ID_H264;
  return codec.extradata_size > layers_byte && codec.extradata[0] == 1 && (codec.extradata[layers_byte] >> 3 & 7) == 1;
}

}  // namespace

Decoder::Decoder(std::shared_ptr<const Stream> stream, int threads)
    : stream_(std::move(stream)),
      context_(stream_->new_context()),
      skips_frames_(stream_->has_whole_frames && marks_references(*stream_->parameters)) {
  context_->thread_count = std::min(threads, most_threads);
  context_->pkt_timebase = {1, 1000};
  // Otherwise it guesses how far frames are reordered, and drops one whenever it was wrong.
  if (context_->codec_id == AV_CODEC_ID_H264) context_->strict_std_compliance = FF_COMPLIANCE_STRICT;
  // The others flag a frame whose errors they have concealed.
  if (context_->codec_id == AV_CODEC_ID_HEVC) context_->err_recognition |= AV_EF_EXPLODE;
  const int result = avcodec_open2(context_.get(), stream_->codec, nullptr);
  if (result == AVERROR(ENOMEM)) throw std::bad_alloc();
  if (result < 0) throw BadItem("unreadable", "The parameters of the video's codec are damaged.");
  // FFmpeg's own threads would conceal the missing part of each pruned frame, which takes longer than decoding it.
  if (skips_frames_ && context_->codec_id == AV_CODEC_ID_H264 && threads == 1) pruner_.emplace(*stream_->parameters);
}

void Decoder::add(Gop gop) {
  if (pruner_) pruner_->prune(gop);
  gops_.push_back(std::move(gop));
}

std::optional<Picture> Decoder::next() {
  while (ready_.empty() && !gops_.empty()) step(gops_.front());
  if (ready_.empty()) return {};
  Picture picture = std::move(ready_.front());
  ready_.pop_front();
  return picture;
}

void Decoder::step(const Gop& gop) {
  if (failed_) return finish(gop);
  FramePointer frame = new_frame();
  const int result = avcodec_receive_frame(context_.get(), frame.get());
  if (result == 0) return receive(std::move(frame), gop);
  if (result == AVERROR_EOF) return finish(gop);
  if (result != AVERROR(EAGAIN)) return fail(result, gop);
  if (next_packet_ < gop.packets.size()) return send(gop.packets[next_packet_++], gop);
  if (!gop.is_last_piece) return finish(gop);
  if (const int drained = avcodec_send_packet(context_.get(), nullptr); drained < 0) fail(drained, gop);
}

void Decoder::send(const Packet& packet, const Gop& gop) {
  if (!packet.data) return fail(AVERROR_INVALIDDATA, gop);
  if (stream_->lacks_display_times) times_.insert(packet.time);
  context_->skip_frame = skips_frames_ && !packet.is_wanted ? AVDISCARD_NONREF : AVDISCARD_DEFAULT;
  context_->error_concealment = packet.is_pruned ? 0 : FF_EC_GUESS_MVS | FF_EC_DEBLOCK;
  const int result = avcodec_send_packet(context_.get(), packet.data.get());
  // The frames that precede the keyframe on screen lack their references here, and belong to the group before.
  if (result < 0 && (packet.time >= gop.start || packet.is_key)) fail(result, gop);
}

void Decoder::receive(FramePointer frame, const Gop& gop) {
  Milliseconds time = frame->pts;
  if (!times_.empty()) time = times_.extract(times_.begin()).value();
  if (time == AV_NOPTS_VALUE) time = held_.frame ? held_.from + held_.frame->duration : gop.start;
  if (time < gop.start || time >= gop.end) return;
  if (frame->decode_error_flags != 0 || (frame->flags & AV_FRAME_FLAG_CORRUPT) != 0) {
    return fail(AVERROR_INVALIDDATA, gop);
  }
  if (held_.frame && time < held_.from) return;
  release(time);
  held_ = {std::move(frame), time};
}

void Decoder::release(Milliseconds until) {
  held_.until = until;
  if (held_.frame) ready_.push_back(std::exchange(held_, {}));
}

/// The later frames of the group would show the damage too.
void Decoder::fail(int result, const Gop& gop) {
  if (result == AVERROR(ENOMEM)) throw std::bad_alloc();
  const Milliseconds good_until = held_.frame ? std::min(held_.from + held_.frame->duration, gop.end) : gop.start;
  release(good_until);
  const Milliseconds time = std::max<Milliseconds>(good_until, 0);
  ready_.push_back({nullptr, time, time});
  failed_ = true;
}

void Decoder::finish(const Gop& gop) {
  if (gop.is_last_piece) {
    if (!failed_ && !held_.frame) fail(AVERROR_INVALIDDATA, gop);
    release(gop.end);
    avcodec_flush_buffers(context_.get());
    times_.clear();
    failed_ = false;
  }
  next_packet_ = 0;
  gops_.pop_front();
}

}  // namespace swaflow::ffmpeg
