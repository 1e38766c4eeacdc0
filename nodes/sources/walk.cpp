#include <swaflow/nodes/sources/walk.hpp>

#include <thread>

#include <swaflow/core/launcher.hpp>
#include <swaflow/core/memory.hpp>
#include <swaflow/core/stop_scope.hpp>
#include <swaflow/datasets/labels/earlier_division.hpp>
#include <swaflow/datasets/storage/file_type.hpp>
#include <swaflow/nodes/metadata.hpp>
#include <swaflow/nodes/placeholders.hpp>
#include <swaflow/nodes/sources/video_inputs.hpp>

namespace swaflow {
namespace {

/// Each call of `produce` changes threads, so it gives this many inputs, unless they come to more bytes than this.
constexpr int inputs_a_call = 32;
constexpr std::size_t light_input_bytes = 1 << 16;
/// Each of load's threads may hold a file. A larger one is read where it is decoded, and its latency hardly counts.
constexpr std::uint64_t largest_read_ahead = 12 << 20;
constexpr int load_threads = 32;
/// Decompressing a photo takes a small fraction of the time that labelling it does.
constexpr int threads_an_archive = 2, min_archives_ahead = 2;
constexpr std::uint64_t read_ahead_bytes_a_thread = 128 << 20;
/// The ranks of a machine may hold its memory, divided by this, in archives that are read ahead.
constexpr int read_ahead_memory_divisor = 8;

ArchiveReadAhead read_ahead_for(int threads, std::optional<int> megabytes) {
  const std::uint64_t most = memory_limit() / read_ahead_memory_divisor / launch().value_or(Launch{}).local_size;
  return {.archives = std::max(min_archives_ahead, threads / threads_an_archive),
          .bytes = megabytes ? std::uint64_t(*megabytes) << 20 : std::min(most, threads * read_ahead_bytes_a_thread)};
}

class WalkNode : public FileSource {
 public:
  explicit WalkNode(Walk options)
      : FileSource(options.part), options_(std::move(options)), walk_(options_.walk_options()) {}

  void open() override {
    FileSource::open();
    for (const OutputPath* output : context().downstream().all<OutputPath>()) {
      std::error_code absent;
      if (fs::equivalent(options_.list == "-" ? "/dev/stdin" : options_.list, output->path, absent)) {
        throw UsageError(output->path,
                         " is both the list of inputs and an output. Choose another name for the output.");
      }
      walk_.exclude.push_back(output->path);
    }
    // A missing input is an error before any output is made.
    static_cast<void>(Walker(options_.inputs, {.list = fs::is_other(options_.list) ? "" : options_.list}));
    if (options_.part) division_ = choose_division();
    metadata().set(
        WalkInfo{options_.inputs, progress_, division_, [this] { return finds_video(context(), options_, walk_); }});
  }

  void start() override {
    if (options_.list.empty()) counter_ = std::jthread([this](const std::stop_token& stop) { count(stop); });
    WalkOptions options = walk_;
    options.read_ahead = read_ahead_for(context().threads(), options_.read_ahead_megabytes);
    const auto wants = [this](const FileInput& input) { return !is_skipped(input); };
    inputs_.emplace(options_.inputs, std::move(options), options_.part, wants, division_);
    videos_.emplace(context(), options_);
  }

  void interrupt() override { inputs_.reset(); }

  bool produce(Output& out) override {
    for (int i = 0; i < inputs_a_call; ++i) {
      const bool has_given = !videos_->is_open() && FileSource::produce(out);
      if (videos_->is_open()) {
        videos_->send_next(out);
        break;
      }
      if (!has_given && listed_all_) return end();
      // The first rows need not wait for a full batch.
      if (given_ == 1) out.mark(Marker::flush);
      // The next line of a list may be long in coming.
      if (!last_was_light_ || !options_.list.empty()) break;
    }
    return true;
  }

 private:
  [[nodiscard]] Division choose_division() const {
    const auto* output = context().downstream().find<StoresDivision>();
    if (!output && options_.divide == "archives") {
      throw UsageError("parts can divide by archive only when they write a label file. Give --out FILE.csv.");
    }
    if (!output) return Division::images;
    if (options_.divide != "auto" || !output->to_resume) return options_.division();
    const std::optional<Division> earlier = earlier_division(*output->to_resume, *options_.part, options_.inputs);
    return earlier ? *earlier : options_.division();
  }

  /// It gives nothing for a video, and not only at the end.
  std::optional<FileInput> next() override {
    std::optional<FileInput> input = inputs_->next();
    listed_all_ = !input;
    if (input && input->entry->is_video && (!options_.videos || !is_skipped(*input)))
      input = videos_->take(std::move(*input));
    if (videos_->is_open()) ++given_;
    if (!input) return input;
    ++given_;
    last_was_light_ = input->file.bytes() < light_input_bytes;
    return input;
  }

  bool end() {
    progress_->total = given_;
    progress_->listing = inputs_->digest();
    for (const auto& [kind, count] : videos_->skipped()) progress_->listing.skipped[kind] += count;
    progress_->ended = true;
    if (division_ == Division::archives) {
      context().note(cat("Part ", options_.part->text(), " has ", given_, " images. The parts divide by archive."));
    } else if (options_.part) {
      context().note(
          cat("Part ", options_.part->text(), " has ", given_, " of ", progress_->listing.count, " images."));
    }
    if (!progress_->listing.skipped.empty()) context().note(describe_skipped(progress_->listing.skipped));
    return false;
  }

  /// For the time left. Counting an archive's members would mean reading it twice, so that ends the attempt.
  void count(const std::stop_token& stop) try {
    const StopScope scope(stop);
    bool given_up = false;
    WalkOptions options = walk_;
    options.read_members = false;
    options.skip = [&](const std::string& name) {
      const bool is_archive = detail::type_of_name(name).kind == detail::FileType::Kind::archive;
      given_up = given_up || is_archive;
      return is_archive;
    };
    Walker walker(options_.inputs, options);
    std::uint64_t files = 0;
    while (const auto entry = walker.next()) {
      using enum WalkEntry::Kind;
      if (given_up || stop.stop_requested() || entry->kind == member || entry->kind == shard) return;
      files += owns(entry->name) ? 1 : 0;
    }
    if (!given_up) progress_->total = files;
  } catch (const Error&) {
    return;  // The walk itself meets the fault, and reports it.
  }

  Walk options_;
  WalkOptions walk_;
  Division division_ = Division::images;
  std::optional<InputReader> inputs_;
  std::optional<VideoInputs> videos_;
  std::uint64_t given_ = 0;
  bool listed_all_ = false;
  bool last_was_light_ = true;
  std::shared_ptr<WalkProgress> progress_ = std::make_shared<WalkProgress>();
  std::jthread counter_;
};

class LoadNode : public Node {
 public:
  [[nodiscard]] Execution execution() const override {
    return {.parallel = true, .own_threads = load_threads, .one_to_one = placeholders_};
  }
  void open() override { placeholders_ = gives_placeholders(context()); }

  void accept(Item& item, Output& out) override {
    auto& file = item.value.as<ImageFile>();
    try {
      load_content(file, item.origin, largest_read_ahead);
    } catch (const BadItem& bad) {
      if (!placeholders_) throw;
      mark_as_placeholder(file, bad, context());
    }
    out.push(std::move(item));
  }

 private:
  bool placeholders_ = false;
};

}  // namespace

std::string describe_skipped(const std::map<std::string, std::uint64_t>& counts) {
  std::vector<std::string> kinds;
  kinds.reserve(counts.size());
  for (const auto& [kind, count] : counts) kinds.push_back(cat(count, " ", kind));
  const bool has_copies = counts.contains("bin") || counts.contains("snapshot") || counts.contains("thumbnail");
  return cat("Skipped files and folders: ", join(kinds), ".",
             has_copies ? " A bin, snapshot or thumbnail is read only if it is named as an input." : "");
}

Schema<Walk> Walk::schema() {
  return with_inputs(Schema<Walk>(
      "walk",
      "Finds the images and the videos' frames in files, folders, archives and shards: inputs as given, folders "
      "sorted bytewise, members as stored. Nothing is extracted. Bins, snapshots and thumbnails are skipped."));
}

Division Walk::division() const {
  if (!part || divide == "images") return Division::images;
  return divide == "archives" ? Division::archives : choose_division(inputs, walk_options(), part->count);
}

std::unique_ptr<Node> Walk::make() const { return std::make_unique<WalkNode>(*this); }

Schema<Load> Load::schema() {
  return {"load", "Reads files ahead, 32 at once on threads of its own, so that slow storage holds up no core."};
}
std::unique_ptr<Node> Load::make() { return std::make_unique<LoadNode>(); }

}  // namespace swaflow
