#include <swaflow/nodes/sources/estimate.hpp>

#include <format>

#include <swaflow/core/outputs.hpp>
#include <swaflow/datasets/storage/file_type.hpp>
#include <swaflow/pipeline/channel.hpp>

namespace swaflow {
namespace {

using Clock = std::chrono::steady_clock;

/// A node such as cache never lets go of the first image.
constexpr std::chrono::seconds longest_warm_up{30};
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
  if (seconds < least_units_shown * minute) return std::format("{:.0f} seconds", std::ceil(seconds));
  if (seconds < least_units_shown * hour) return std::format("{:.0f} minutes", seconds / minute);
  return std::format("{:.1f} hours", seconds / hour);
}

/// Metadata, from a survey, as a shared pointer. It is filled in before the survey's end travels downstream.
struct SurveyResult {
  std::map<std::string, std::uint64_t> types, skipped;
  std::uint64_t images = 0, videos = 0;
  /// How many images are timed, and when the first of them was sent.
  std::size_t timed = 0;
  Clock::time_point began;
};

class SurveyNode : public Node {
 public:
  explicit SurveyNode(Survey options) : options_(std::move(options)) {}

  [[nodiscard]] Execution execution() const override { return {.own_threads = 1}; }

  void open() override {
    const auto wants = [this](const FileInput&) { return place() < std::size_t(options_.sample); };
    inputs_.emplace(options_.inputs, options_.walk_options(), options_.part, wants, options_.division());
    metadata().set<std::shared_ptr<const SurveyResult>>(result_);
  }

  void start() override {
    while (!context().stop_token().stop_requested()) {
      std::optional<FileInput> input = inputs_->next();
      if (!input) break;
      if (input->entry->is_video) {
        ++(options_.videos ? result_->videos : result_->skipped["video"]);
        continue;
      }
      ++result_->types[type_of(input->file)];
      if (input->file.record.status != "ok") continue;
      if (place() == sample_.size() && std::ssize(sample_) < options_.sample) sample_.emplace_back();
      if (place() < sample_.size()) sample_[place()] = std::move(*input);
      ++result_->images;
      context().progress({"count", result_->images});
    }
    result_->skipped.merge(inputs_->digest().skipped);
    result_->timed = sample_.size();
  }

  /// The first image goes through alone and is not timed, since the nodes load their models meanwhile.
  bool produce(Output& out) override {
    if (sample_.empty()) return false;
    if (!warm_) {
      warm_ = std::make_shared<Channel<int>>(1);
      Origin origin = context().origin(0);
      origin.tag = std::make_shared<WarmUpTag>(sample_.front(), warm_);
      send_input(sample_.front(), std::move(origin), out);
      out.mark(Marker::flush);
      return true;
    }
    warm_->pop(context().stop_token(), Clock::now() + longest_warm_up);
    result_->began = Clock::now();
    for (std::size_t i = 0; i < sample_.size(); ++i) send_input(std::move(sample_[i]), context().origin(i + 1), out);
    return false;
  }

 private:
  /// Closes the channel when the last item that was made from its image has left the graph.
  struct WarmUpTag : InputTag {
    WarmUpTag(const FileInput& input, std::shared_ptr<Channel<int>> channel)
        : InputTag(input), done(std::move(channel)) {}
    ~WarmUpTag() override { done->close(); }
    std::shared_ptr<Channel<int>> done;
  };

  /// Where the next image goes in the sample, if this lies inside it: reservoir sampling.
  [[nodiscard]] std::size_t place() const {
    const std::uint64_t images = result_->images;
    return images < std::uint64_t(options_.sample) ? images : scramble(images) % (images + 1);
  }

  Survey options_;
  std::optional<InputReader> inputs_;
  std::shared_ptr<SurveyResult> result_ = std::make_shared<SurveyResult>();
  std::vector<FileInput> sample_;
  std::shared_ptr<Channel<int>> warm_;
};

class EstimateNode : public Node {
 public:
  void open() override {
    const auto surveys = metadata().all<std::shared_ptr<const SurveyResult>>();
    if (surveys.size() != 1) throw UsageError(context().name(), " needs one survey node before it.");
    survey_ = *surveys.front();
  }
  void accept(Item& /*item*/, Output& /*out*/) override {}
  void accept_failure(Item& /*item*/, Output& /*out*/) override {}

  bool produce(Output& /*out*/) override {
    std::string text;
    for (const auto& [type, count] : survey_->types) text += std::format("{:>10}  {}\n", count, type);
    if (survey_->videos > 0) text += std::format("{:>10}  video, not in the estimate\n", survey_->videos);
    for (const auto& [type, count] : survey_->skipped) text += std::format("{:>10}  {}, skipped\n", count, type);
    write_output("-", text + (survey_->timed == 0 ? "There are no images to label.\n" : estimate()));
    return false;
  }

 private:
  [[nodiscard]] std::string estimate() const {
    const double each = std::chrono::duration<double>(Clock::now() - survey_->began).count() / double(survey_->timed);
    return std::format("{} images would take about {}, at {:.1f} images a second, as measured on {} of them.\n",
                       survey_->images, duration_text(each * double(survey_->images)), 1 / each, survey_->timed);
  }

  std::shared_ptr<const SurveyResult> survey_;
};

}  // namespace

Schema<Survey> Survey::schema() {
  return with_inputs(Schema<Survey>("survey", "Counts what walk would find, and gives a random sample of it."))
      .param("sample", &Survey::sample, "How many images.", {.min = 1, .max = 1000});
}
std::unique_ptr<Node> Survey::make() const { return std::make_unique<SurveyNode>(*this); }

Schema<Estimate> Estimate::schema() {
  return {"estimate", "Prints a survey's counts, and how long the graph would take over all of its images."};
}
std::unique_ptr<Node> Estimate::make() { return std::make_unique<EstimateNode>(); }

}  // namespace swaflow
