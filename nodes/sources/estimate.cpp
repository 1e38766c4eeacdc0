#include <swaflow/nodes/sources/estimate.hpp>

#include <deque>
#include <format>

#include <swaflow/core/outputs.hpp>
#include <swaflow/datasets/storage/file_type.hpp>
#include <swaflow/nodes/sources/video_inputs.hpp>
#include <swaflow/pipeline/channel.hpp>

namespace swaflow {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

/// Videos are drawn this often, each by its length. A draw times so many clips that every thread gets about two in all.
constexpr int video_draws = 4, least_clips_a_draw = 2, clips_a_thread = 2;
/// Durations under this many units are given in the smaller unit.
constexpr double least_units_shown = 2;

std::string type_of(const ImageFile& file) {
  if (file.is_face) return "rows of shards";
  if (file.record.status != "ok") return file.record.status;
  const std::string name = file.record.name;
  const bool is_named = detail::type_of_name(name).kind == detail::FileType::Kind::image;
  return is_named ? escape_bytes(detail::extension_of(name)) : "known by content";
}

std::string duration_text(double seconds) {
  constexpr double minute = 60, hour = 3600;
  if (seconds <= 1) return "1 second";
  if (seconds < least_units_shown * minute) return std::format("{:.0f} seconds", std::ceil(seconds));
  if (seconds < least_units_shown * hour) return std::format("{:.0f} minutes", seconds / minute);
  return std::format("{:.1f} hours", seconds / hour);
}

std::string video_text(Milliseconds length) { return duration_text(double(length) / 1000); }

/// A browser's recording has no length in its header, so that is read through.
Milliseconds length_of(VideoReader& video) {
  if (const std::optional<Milliseconds> length = video.duration()) return std::max<Milliseconds>(*length, 1);
  const std::vector<VideoFrame> frames = video.list_frames();
  return frames.empty() ? 1 : frames.back().time + 1;
}

/// Declared by estimate, which puts into it the time at which each flush arrives.
struct Arrivals {
  std::shared_ptr<Channel<Clock::time_point>> times = std::make_shared<Channel<Clock::time_point>>(SIZE_MAX);
};

/// Metadata, from a survey, as a shared pointer. It is filled in before the survey's end travels downstream.
struct SurveyResult {
  std::map<std::string, std::uint64_t> types, skipped;
  std::uint64_t images = 0, videos = 0;
  Milliseconds video_length = 0;
  /// How much of each was timed, and how long that took.
  std::size_t timed_images = 0;
  Milliseconds timed_length = 0;
  Seconds image_time{}, video_time{};
};

class SurveyNode : public Node {
 public:
  explicit SurveyNode(Survey options) : options_(std::move(options)) {}

  [[nodiscard]] Execution execution() const override { return {.own_threads = 1}; }

  void open() override {
    const auto wants = [this](const FileInput& input) {
      return input.entry->is_video ? options_.videos : place() < std::size_t(options_.sample);
    };
    inputs_.emplace(options_.inputs, options_.walk_options(), options_.part, wants, options_.division());
    metadata().set<std::shared_ptr<const SurveyResult>>(result_);
  }

  void start() override {
    videos_.emplace(context(), options_);
    while (!context().stop_token().stop_requested()) {
      std::optional<FileInput> input = inputs_->next();
      if (!input) break;
      if (input->entry->is_video) {
        count_video(*input);
      } else {
        count_image(std::move(*input));
      }
      context().progress({"count", result_->images + result_->videos});
    }
    result_->skipped = inputs_->digest().skipped;
    for (const auto& [kind, count] : videos_->skipped()) result_->skipped[kind] += count;
    result_->timed_images = images_.size();
    plan_steps();
  }

  bool produce(Output& out) override {
    if (steps_.empty()) return false;
    steps_.front()(out);
    steps_.pop_front();
    return true;
  }

 private:
  struct Video {
    FileInput input;
    Milliseconds length;
  };

  /// Where the next image goes in the sample, if this lies inside it: reservoir sampling.
  [[nodiscard]] std::size_t place() const {
    const std::uint64_t images = result_->images;
    return images < std::uint64_t(options_.sample) ? images : scramble(images) % (images + 1);
  }

  void count_image(FileInput input) {
    ++result_->types[type_of(input.file)];
    if (input.file.record.status != "ok") return;
    if (place() == images_.size() && std::ssize(images_) < options_.sample) images_.emplace_back();
    if (place() < images_.size()) images_[place()] = std::move(input);
    ++result_->images;
  }

  void count_video(const FileInput& input) try {
    // Opening a member takes its bytes, which a draw needs again.
    FileInput opened = input;
    const std::unique_ptr<VideoReader> reader = videos_->open(opened);
    if (!opened.entry->is_video) return count_image(std::move(opened));
    if (!reader) return;
    const auto video = std::make_shared<const Video>(input, length_of(*reader));
    ++result_->videos;
    result_->video_length += video->length;
    for (std::size_t draw = 0; draw < drawn_.size(); ++draw) {
      const std::uint64_t lot = scramble(result_->videos * drawn_.size() + draw);
      if (std::cmp_less(lot % result_->video_length, video->length)) drawn_[draw] = video;
    }
  } catch (const BadItem& bad) {
    ++result_->types[bad.status()];
  }

  /// The first image or clip goes through alone and is not timed, since the nodes load their models meanwhile.
  void plan_steps() {
    if (!images_.empty()) {
      steps_.emplace_back([this](Output& out) { send_input(images_.front(), context().origin(0), out); });
    } else if (drawn_.front()) {
      plan_clips(drawn_.front(), 1, nullptr);
    }
    plan_wait(nullptr);
    for (std::size_t i = 0; i < images_.size(); ++i) {
      steps_.emplace_back([this, i](Output& out) { send_input(std::move(images_[i]), context().origin(i + 1), out); });
    }
    plan_wait(&result_->image_time);
    const int clips = std::max(least_clips_a_draw, context().threads() * clips_a_thread / video_draws);
    for (auto video = drawn_.begin(); video != drawn_.end() && *video; ++video) {
      if (std::ranges::find(drawn_, *video) != video) continue;
      plan_clips(*video, clips * int(std::ranges::count(drawn_, *video)), &result_->timed_length);
    }
    plan_wait(&result_->video_time);
  }

  /// Sends the video's first clips, and adds their length to `sent`.
  void plan_clips(const std::shared_ptr<const Video>& video, int clips, Milliseconds* sent) {
    steps_.emplace_back([this, video](Output& /*out*/) { videos_->take(video->input); });
    steps_.insert(steps_.end(), clips, [this](Output& out) {
      if (videos_->is_open()) videos_->send_next(out);
    });
    steps_.emplace_back([this, video, sent](Output& /*out*/) {
      const Milliseconds length = videos_->is_open() ? videos_->close() : video->length;
      if (sent) *sent += std::max<Milliseconds>(length, 1);
    });
  }

  /// Waits until all that was sent has arrived, and notes in `taken` the time since the last wait.
  void plan_wait(Seconds* taken) {
    steps_.emplace_back([](Output& out) { out.mark(Marker::flush); });
    const auto* arrivals = context().downstream().find<Arrivals>();
    if (!arrivals) return;
    steps_.emplace_back([this, arrivals, taken](Output& /*out*/) {
      const Clock::time_point time = arrivals->times->pop(context().stop_token()).value_or(Clock::now());
      if (taken) *taken = time - last_arrival_;
      last_arrival_ = time;
    });
  }

  Survey options_;
  std::optional<InputReader> inputs_;
  std::optional<VideoInputs> videos_;
  std::shared_ptr<SurveyResult> result_ = std::make_shared<SurveyResult>();
  std::vector<FileInput> images_;
  std::array<std::shared_ptr<const Video>, video_draws> drawn_;
  /// One for each call of `produce`, since what it sends leaves only when it returns.
  std::deque<std::function<void(Output&)>> steps_;
  Clock::time_point last_arrival_;
};

class EstimateNode : public Node {
 public:
  void declare(TypeMap& upstream) override { upstream.set(arrivals_); }
  void open() override {
    const auto surveys = metadata().all<std::shared_ptr<const SurveyResult>>();
    if (surveys.size() != 1) throw UsageError(context().name(), " needs one survey node before it.");
    survey_ = *surveys.front();
  }
  void accept(Item& /*item*/, Output& /*out*/) override {}
  void accept_failure(Item& /*item*/, Output& /*out*/) override {}
  void accept_marker(Item& item, Output& /*out*/) override {
    if (item.marker == Marker::flush) arrivals_.times->push(Clock::now(), context().stop_token());
  }

  bool produce(Output& /*out*/) override {
    std::string text;
    for (const auto& [type, count] : survey_->types) text += std::format("{:>10}  {}\n", count, type);
    if (survey_->videos > 0) text += std::format("{:>10}  video\n", survey_->videos);
    for (const auto& [type, count] : survey_->skipped) text += std::format("{:>10}  {}, skipped\n", count, type);
    write_output("-", text + estimate());
    return false;
  }

 private:
  [[nodiscard]] std::string estimate() const {
    const SurveyResult& survey = *survey_;
    std::string text;
    double total = 0;
    if (survey.timed_images > 0) {
      const double each = survey.image_time.count() / double(survey.timed_images);
      total = each * double(survey.images);
      text = std::format("{} images would take about {}, at {:.1f} images a second, as measured on {} of them.\n",
                         survey.images, duration_text(total), 1 / each, survey.timed_images);
    }
    if (survey.timed_length > 0) {
      const double seconds = survey.video_time.count() * double(survey.video_length) / double(survey.timed_length);
      text += std::format("{} of video would take about {}, as measured on {} of it.\n",
                          video_text(survey.video_length), duration_text(seconds), video_text(survey.timed_length));
      if (total > 0) text += std::format("Together that is about {}.\n", duration_text(total + seconds));
    }
    return text.empty() ? "There are no images to label.\n" : text;
  }

  Arrivals arrivals_;
  std::shared_ptr<const SurveyResult> survey_;
};

}  // namespace

Schema<Survey> Survey::schema() {
  return with_inputs(Schema<Survey>("survey", "Counts what walk would find, and gives a random sample of it."))
      .param("sample", &Survey::sample, "How many images.", {.min = 1, .max = 1000});
}
std::unique_ptr<Node> Survey::make() const { return std::make_unique<SurveyNode>(*this); }

Schema<Estimate> Estimate::schema() {
  return {"estimate", "Prints a survey's counts, and how long the graph would take over all of its images and videos."};
}
std::unique_ptr<Node> Estimate::make() { return std::make_unique<EstimateNode>(); }

}  // namespace swaflow
