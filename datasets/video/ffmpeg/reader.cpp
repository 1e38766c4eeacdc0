#include <algorithm>
#include <utility>

#include <swaflow/core/error.hpp>
#include <swaflow/datasets/video/ffmpeg/converter.hpp>
#include <swaflow/datasets/video/ffmpeg/decoder.hpp>

namespace swaflow::ffmpeg {
namespace {

// Unfinished label files count clips, so these two limits and those of GopReader are part of their format.
constexpr std::size_t enough_frames = 8;
constexpr std::uint64_t enough_bytes = 16 << 20;
/// A decoder's reference frames, and one frame as RGB.
constexpr std::uint64_t decoding_bytes_per_pixel = 32;
/// For a frame that is further ahead than this, seeking is quicker than reading on.
constexpr Milliseconds seek_distance = 20'000;

/// A frame whose pixels have yet to be converted.
struct Sampled {
  VideoFrame result;
  FramePointer frame{};
};

std::vector<Sampled> samples_of(const Picture& picture, double fps) {
  if (!picture.frame) {
    const std::string error = cat("The video is damaged from ", seconds_text(picture.from), " s to its next keyframe.");
    return {{{picture.from, {}, "unreadable", error}}};
  }
  std::vector<Sampled> samples;
  for (const Milliseconds time : sample_times(fps, picture.from, picture.until)) {
    samples.push_back({{time}, picture.frame});
  }
  return samples;
}

std::uint64_t bytes_of(const AVFrame& frame) {
  return std::max(0, av_image_get_buffer_size(AVPixelFormat(frame.format), frame.width, frame.height, 1));
}

class Clip : public VideoClip {
 public:
  Clip(std::shared_ptr<const Stream> stream, double fps) : stream_(std::move(stream)), fps_(fps) {
    decoding_bytes = decoding_bytes_per_pixel * stream_->parameters->width * stream_->parameters->height;
  }

  /// Call it before adding any group.
  void add(Sampled sample) {
    if (is_empty()) start = sample.result.time;
    bytes += sample.frame ? bytes_of(*sample.frame) : 0;
    ++frames_;
    samples_.push_back(std::move(sample));
  }

  void add(Gop gop, std::size_t frames) {
    if (is_empty()) start = std::max<Milliseconds>(gop.start, 0);
    bytes += gop.bytes();
    frames_ += frames;
    gops_.push_back(std::move(gop));
  }

  [[nodiscard]] bool is_empty() const { return samples_.empty() && gops_.empty(); }
  [[nodiscard]] bool is_full() const { return frames_ >= enough_frames || bytes >= enough_bytes; }
  [[nodiscard]] bool has_gops() const { return !gops_.empty(); }

  void decode(const std::function<void(VideoFrame)>& visit) const override {
    Converter convert;
    bool has_given = false;
    const auto give = [&](Sampled sample) {
      if (sample.frame) sample.result.pixels = convert(*sample.frame, *stream_);
      has_given = true;
      visit(std::move(sample.result));
    };
    std::ranges::for_each(samples_, give);
    if (gops_.empty()) return;
    Decoder decoder(stream_, 1);
    for (const Gop& gop : gops_) decoder.add(gop);
    while (const std::optional<Picture> picture = decoder.next())
      std::ranges::for_each(samples_of(*picture, fps_), give);
    if (!has_given) give(samples_of({nullptr, start}, fps_).front());
  }

 private:
  std::shared_ptr<const Stream> stream_;
  double fps_;
  std::vector<Sampled> samples_;
  std::vector<Gop> gops_;
  std::size_t frames_ = 0;
};

class Reader : public VideoReader {
 public:
  Reader(VideoData data, const VideoOptions& options)
      : data_(std::move(data)), options_(options), gops_(std::make_unique<GopReader>(data_, options)) {}

  [[nodiscard]] std::optional<Milliseconds> duration() const override { return gops_->demuxer.duration(); }
  [[nodiscard]] bool has_live_photo_tag() const override {
    return gops_->demuxer.has_tag("com.apple.quicktime.content.identifier");
  }

  std::unique_ptr<VideoClip> next_clip() override {
    if (!next_) next_ = read_clip();
    if (next_->is_empty() && clips_ == 0) throw BadItem("unreadable", "The video has no frames.");
    if (next_->is_empty()) return nullptr;
    std::unique_ptr<Clip> clip = std::exchange(next_, read_clip());
    clip->number = clips_++;
    clip->is_last = next_->is_empty();
    return clip;
  }

  std::vector<VideoFrame> list_frames() override {
    Demuxer& demuxer = gops_->demuxer;
    std::vector<Milliseconds> changes;
    while (const std::optional<Packet> packet = demuxer.next()) {
      if (packet->is_shown && !packet->is_second_field) changes.push_back(packet->time);
    }
    changes.push_back(demuxer.shown_until());
    std::ranges::sort(changes);
    std::vector<VideoFrame> frames;
    for (std::size_t i = 0; i + 1 < changes.size(); ++i) {
      for (const Milliseconds time : sample_times(options_.fps, changes[i], changes[i + 1])) frames.push_back({time});
    }
    if (std::optional<VideoFrame> end = demuxer.early_end()) frames.push_back(std::move(*end));
    return frames;
  }

  cv::Mat frame_at(Milliseconds time) override {
    const Milliseconds before = std::exchange(last_asked_, time);
    if (time < before || (time > before + seek_distance && gops_->demuxer.can_seek())) {
      if (decoder_) restart();
      gops_->demuxer.seek(time);
    }
    while (!current_ || current_->until <= time) {
      current_ = decoder().next();
      if (!current_ && !add_gop_for(time)) break;
    }
    if (!current_ || !current_->frame || current_->from > time) {
      throw BadItem("unreadable", "The video has no intact frame at ", seconds_text(time), " s.");
    }
    return convert_(*current_->frame, *gops_->demuxer.stream());
  }

 private:
  Decoder& decoder() {
    if (!decoder_) decoder_.emplace(gops_->demuxer.stream(), options_.threads);
    return *decoder_;
  }

  std::unique_ptr<Clip> read_clip() {
    auto clip = std::make_unique<Clip>(gops_->demuxer.stream(), options_.fps);
    while (options_.single_frames ? clip->is_empty() : !clip->is_full()) {
      if (!decoded_.empty()) {
        if (clip->has_gops()) break;
        clip->add(std::move(decoded_.front()));
        decoded_.pop_front();
      } else if (const std::optional<Picture> picture = decoder_ ? decoder_->next() : std::nullopt) {
        std::ranges::move(samples_of(*picture, options_.fps), std::back_inserter(decoded_));
      } else if (ended_) {
        break;
      } else {
        read_gop(*clip);
      }
    }
    return clip;
  }

  /// Into the clip, or else into the reader's own decoder.
  void read_gop(Clip& clip) {
    std::optional<Gop> gop = gops_->next();
    if (!gop) {
      ended_ = true;
      if (std::optional<VideoFrame> end = gops_->demuxer.early_end()) decoded_.push_back({std::move(*end)});
      return;
    }
    if (!gop->is_whole()) return decoder().add(std::move(*gop));
    std::size_t frames = 0;
    gop->mark_wanted([&](Milliseconds from, Milliseconds until) {
      const std::size_t count = sample_times(options_.fps, from, until).size();
      frames += count;
      return count > 0;
    });
    if (std::ranges::none_of(gop->packets, &Packet::is_wanted)) return;
    if (gops_->demuxer.stream()->has_whole_frames) gop->drop_unwanted_tail();
    if (options_.single_frames) return decoder().add(std::move(*gop));
    clip.add(std::move(*gop), frames);
  }

  void restart() {
    gops_ = std::make_unique<GopReader>(data_, options_);
    decoder_.reset();
    current_.reset();
  }

  /// False at the video's end.
  bool add_gop_for(Milliseconds time) {
    std::optional<Gop> gop = gops_->next();
    while (gop && gop->is_whole() && gop->end <= time) gop = gops_->next();
    if (!gop) return false;
    if (gop->is_whole()) gop->mark_wanted([&](Milliseconds /*from*/, Milliseconds until) { return until > time; });
    decoder().add(std::move(*gop));
    return true;
  }

  VideoData data_;
  VideoOptions options_;
  std::unique_ptr<GopReader> gops_;
  std::optional<Decoder> decoder_;

  // For `next_clip`, which reads one clip ahead to know the last.
  std::unique_ptr<Clip> next_;
  std::deque<Sampled> decoded_;
  std::uint64_t clips_ = 0;
  bool ended_ = false;

  // For `frame_at`.
  Milliseconds last_asked_ = 0;
  std::optional<Picture> current_;
  Converter convert_;
};

}  // namespace
}  // namespace swaflow::ffmpeg

swaflow::VideoReader* swaflow_open_video(const swaflow::VideoData& data, const swaflow::VideoOptions& options) {
  // Damage gets a row instead of FFmpeg's lines on standard error. It has one log level for the whole process.
  [[maybe_unused]] static const bool is_quiet = [] {
    av_log_set_level(AV_LOG_QUIET);
    return true;
  }();
  return new swaflow::ffmpeg::Reader(data, options);
}
