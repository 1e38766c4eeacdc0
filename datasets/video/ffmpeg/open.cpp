// The part of Demuxer that opens a file.
#include <algorithm>
#include <bit>
#include <cstring>

#include <swaflow/core/error.hpp>
#include <swaflow/datasets/video/ffmpeg/demuxer.hpp>

namespace swaflow::ffmpeg {
namespace {

/// None of these is a playlist.
constexpr const char* allowed_formats = "mov,matroska,avi,mpegts,mpeg,flv,asf,dv,mxf";
constexpr const char* allowed_decoders =
    "h264,hevc,vp8,vp9,libdav1d,mpeg4,mpeg2video,mpeg1video,mjpeg,prores,dnxhd,dvvideo,h263,flv,vp6f,msmpeg4v2,msmpeg4,"
    "wmv1,wmv2,wmv3,vc1,ffv1,huffyuv,rawvideo";
constexpr int io_buffer_size = 256 << 10;
constexpr std::size_t head_size = 256;
constexpr const char* conversion_advice = "Convert it to H.264 in an MP4 file.";

int refuse_to_open(AVFormatContext* /*format*/, AVIOContext** /*io*/, const char* /*url*/, int /*flags*/,
                   AVDictionary** /*options*/) {
  return AVERROR(EPERM);
}

std::int64_t area_of(const AVCodecParameters& codec) { return std::int64_t{codec.width} * codec.height; }

/// The size of the file, as the header of a Matroska or AVI file gives it. Otherwise 0.
std::uint64_t claimed_size(std::string_view head) {
  const auto byte = [&](std::size_t at) -> std::uint64_t { return at < head.size() ? std::uint8_t(head[at]) : 0; };
  if (head.starts_with("RIFF")) {
    const std::uint64_t size = byte(4) | byte(5) << 8 | byte(6) << 16 | byte(7) << 24;
    return size == std::numeric_limits<std::uint32_t>::max() ? 0 : size;
  }
  constexpr std::string_view segment_id = "\x18\x53\x80\x67";
  const std::size_t segment = head.find(segment_id);
  if (!head.starts_with("\x1a\x45\xdf\xa3") || segment == std::string_view::npos) return 0;
  // The first byte's leading zeros count the further bytes. A recorder that cannot go back leaves all bits set.
  const std::size_t start = segment + segment_id.size();
  const int length = std::min(8, std::countl_zero(std::uint8_t(byte(start))) + 1);
  std::uint64_t size = 0;
  for (int i = 0; i < length; ++i) size = size << 8 | byte(start + i);
  const std::uint64_t all_bits = (std::uint64_t{1} << 7 * length) - 1;
  return (size & all_bits) == all_bits ? 0 : start + length + (size & all_bits);
}

}  // namespace

CodecContext Stream::new_context() const {
  CodecContext context(allocated(avcodec_alloc_context3(codec)));
  if (avcodec_parameters_to_context(context.get(), parameters.get()) < 0) throw std::bad_alloc();
  context->max_pixels = std::int64_t(std::min<std::uint64_t>(max_pixels, std::numeric_limits<int>::max()));
  return context;
}

Demuxer::Demuxer(VideoData data, std::uint64_t max_pixels) : data_(std::move(data)) {
  open_format();
  choose_stream(max_pixels);
  if (is("mov") && video_->start_time != AV_NOPTS_VALUE) origin_ = video_->start_time;
  pending_ = next();
  if (pending_) return;
  // A movie that refers to other files has an index into those, so it looks cut off too.
  throw BadItem(cut_off_ || claims_more_bytes() ? "truncated" : "unreadable",
                "The video ends before its first frame. If it only refers to other files, name those.");
}

void Demuxer::FreeIo::operator()(AVIOContext* io) const {
  av_free(io->buffer);
  avio_context_free(&io);
}

int Demuxer::read(void* self, std::uint8_t* out, int size) noexcept {
  auto& demuxer = *static_cast<Demuxer*>(self);
  if (demuxer.fault_) return AVERROR_EXIT;
  if (std::uint64_t(demuxer.position_) >= demuxer.data_.size) return AVERROR_EOF;
  try {
    const auto count = int(demuxer.data_.read_at(demuxer.position_, {reinterpret_cast<char*>(out), std::size_t(size)}));
    demuxer.position_ += count;
    return count > 0 ? count : AVERROR_EOF;
  } catch (...) {
    demuxer.fault_ = std::current_exception();
    return AVERROR_EXIT;
  }
}

std::int64_t Demuxer::move_to(void* self, std::int64_t offset, int from) noexcept {
  auto& demuxer = *static_cast<Demuxer*>(self);
  if (from == AVSEEK_SIZE) return std::int64_t(demuxer.data_.size);
  if ((from & ~AVSEEK_FORCE) != SEEK_SET || offset < 0) return AVERROR(EINVAL);
  demuxer.position_ = offset;
  return offset;
}

void Demuxer::rethrow_fault() const {
  if (fault_) std::rethrow_exception(fault_);
}

bool Demuxer::is(const char* format) const { return av_match_name(format, format_->iformat->name) != 0; }

void Demuxer::open_format() {
  if (data_.size == 0) throw BadItem("unreadable", "The file is empty.");
  auto* buffer = static_cast<std::uint8_t*>(allocated(av_malloc(io_buffer_size)));
  io_.reset(allocated(avio_alloc_context(buffer, io_buffer_size, 0, this, read, nullptr, move_to)));

  // Without a name, only the content decides the format.
  const AVInputFormat* kind = nullptr;
  av_probe_input_buffer2(io_.get(), &kind, "", nullptr, 0, 0);
  rethrow_fault();
  if (kind == nullptr) throw BadItem("unreadable", "This is not a video.");
  if (av_match_list(kind->name, allowed_formats, ',') <= 0) {
    throw BadItem("unsupported", "The format '", kind->name, "' is not read as a video, and no playlist is followed.");
  }

  AVFormatContext* format = allocated(avformat_alloc_context());
  format->pb = io_.get();
  format->io_open = refuse_to_open;
  format->protocol_whitelist = av_strdup("none");
  format->codec_whitelist = av_strdup(allowed_decoders);
  format->flags |= AVFMT_FLAG_CUSTOM_IO;
  // An AVI file is then read by its index. Otherwise times are counted, and would be wrong after any lost frame.
  format->flags |= AVFMT_FLAG_SORT_DTS;
  const int result = avformat_open_input(&format, "", kind, nullptr);
  format_.reset(format);
  rethrow_fault();
  if (result < 0) throw BadItem("unreadable", "The video's header or index is damaged or missing.");
  // These two describe their streams in the header. For the others, some frames have to be decoded.
  if (is("mov") || is("matroska")) return;
  format_->flags |= AVFMT_FLAG_GENPTS;
  avformat_find_stream_info(format_.get(), nullptr);
  rethrow_fault();
}

void Demuxer::choose_stream(std::uint64_t max_pixels) {
  const std::span streams(format_->streams, format_->nb_streams);
  const auto rank = [](const AVStream* stream) {
    const bool is_video =
        stream->codecpar->codec_type == AVMEDIA_TYPE_VIDEO && (stream->disposition & AV_DISPOSITION_ATTACHED_PIC) == 0;
    // Copying an MP4 file's cover into Matroska makes it an ordinary stream.
    const AVCodecID codec = stream->codecpar->codec_id;
    const bool may_be_cover = codec == AV_CODEC_ID_MJPEG || codec == AV_CODEC_ID_PNG;
    return std::tuple(is_video, !may_be_cover, area_of(*stream->codecpar));
  };
  const auto best = std::ranges::max_element(streams, {}, rank);
  if (best == streams.end() || !std::get<0>(rank(*best)))
    throw BadItem("unsupported", "This file has no video stream.");
  video_ = *best;
  // In Matroska, damage shows only as a gap between the packets of all streams.
  for (AVStream* other : streams) {
    if (other != video_ && !is("matroska")) other->discard = AVDISCARD_ALL;
  }

  const AVCodecParameters& given = *video_->codecpar;
  Stream stream{.codec = avcodec_find_decoder(given.codec_id), .max_pixels = max_pixels};
  if (stream.codec == nullptr || av_match_list(stream.codec->name, allowed_decoders, ',') <= 0) {
    throw BadItem("unsupported", "The codec '", avcodec_get_name(given.codec_id), "' is not read. ", conversion_advice);
  }
  if (std::uint64_t(area_of(given)) > max_pixels) {
    throw BadItem("too_large", given.width, " x ", given.height, " pixels is over the limit of ",
                  double(max_pixels) / 1e6, " megapixels.");
  }
  stream.parameters = {allocated(avcodec_parameters_alloc()), Free<avcodec_parameters_free>()};
  if (avcodec_parameters_copy(stream.parameters.get(), &given) < 0) throw std::bad_alloc();
  stream.pixel_aspect = video_->sample_aspect_ratio;
  const AVPacketSideData* matrix =
      av_packet_side_data_get(given.coded_side_data, given.nb_coded_side_data, AV_PKT_DATA_DISPLAYMATRIX);
  if (matrix != nullptr && matrix->size >= sizeof *stream.display_matrix) {
    std::memcpy(stream.display_matrix.emplace().data(), matrix->data, sizeof *stream.display_matrix);
  }
  stream.lacks_display_times =
      (is("avi") || is("asf")) && (given.codec_id == AV_CODEC_ID_H264 || given.codec_id == AV_CODEC_ID_HEVC);
  stream.has_whole_frames = (is("mov") || is("matroska")) &&
                            (given.field_order == AV_FIELD_PROGRESSIVE || given.field_order == AV_FIELD_UNKNOWN);
  stream_ = std::make_shared<const Stream>(std::move(stream));

  if (given.codec_id != AV_CODEC_ID_H264) return;
  parser_.reset(allocated(av_parser_init(given.codec_id)));
  parser_->flags |= PARSER_FLAG_COMPLETE_FRAMES;
  parser_context_ = stream_->new_context();
}

bool Demuxer::claims_more_bytes() const {
  const AVIndexEntry* last = avformat_index_get_entry(video_, avformat_index_get_entries_count(video_) - 1);
  if (last != nullptr && std::uint64_t(last->pos) + last->size > data_.size) return true;
  std::string head(head_size, 0);
  head.resize(data_.read_at(0, head));
  return claimed_size(head) > data_.size;
}

std::optional<Milliseconds> Demuxer::duration() const {
  if (video_->duration > 0) return av_rescale_q(video_->duration, video_->time_base, {1, 1000});
  if (format_->duration > 0) return av_rescale(format_->duration, 1000, AV_TIME_BASE);
  return {};
}

bool Demuxer::has_tag(const char* key) const { return av_dict_get(format_->metadata, key, nullptr, 0) != nullptr; }

}  // namespace swaflow::ffmpeg
