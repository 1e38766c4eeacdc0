#include <swaflow/nodes/sinks/write_labels.hpp>

#include <atomic>
#include <format>
#include <set>

#include <swaflow/core/outputs.hpp>
#include <swaflow/core/url.hpp>
#include <swaflow/datasets/labels/merge.hpp>
#include <swaflow/datasets/labels/parquet_labels.hpp>
#include <swaflow/datasets/labels/record.hpp>
#include <swaflow/datasets/labels/store.hpp>
#include <swaflow/datasets/storage/file_type.hpp>
#include <swaflow/model/files/model_file.hpp>
#include <swaflow/nodes/faces/crash_guard.hpp>
#include <swaflow/nodes/faces/find_faces.hpp>
#include <swaflow/nodes/faces/photo_preview.hpp>
#include <swaflow/nodes/metadata.hpp>
#include <swaflow/nodes/sinks/save_crops.hpp>
#include <swaflow/nodes/sinks/tracked_rows.hpp>
#include <swaflow/nodes/sources/video_inputs.hpp>
#include <swaflow/pipeline/batch.hpp>
#include <swaflow/report/page.hpp>

namespace swaflow {
namespace {

using Print = std::function<void(const std::string&)>;

void check_report_name(const fs::path& report, const fs::path& out) {
  const std::string extension = detail::extension_of(report.native());
  if (!report.empty() && ((extension != ".html" && extension != ".htm") || report == out)) {
    throw UsageError("the report ", report, " should be a file of its own that ends in .html.");
  }
}

/// Writes the report, and the closing lines. One of many parts may well have no image, or only bad ones.
void present(const LabelResult& result, const fs::path& report, bool is_part, const Print& note, const Print& warn) {
  if (!report.empty()) write_page(report, "label", result.page());
  for (const std::string& warning : result.warnings) warn(warning);
  if (!is_part) result.stats.require_readable();
  if (const std::string failures = result.stats.describe_failures(); !failures.empty()) warn(failures);
  note(result.stats.describe_faces());
  if (!result.out.empty()) note(cat("Rows in ", result.out, "."));
  if (!report.empty()) note(cat("Report: ", report));
}

std::optional<WalkEntry> version_of(const Origin& origin) {
  InputTag* tag = InputTag::of(origin);
  return tag ? tag->version() : WalkEntry{};
}

/// Whether two branches of one node meet again, so that an item may arrive twice.
bool has_rejoined_branches(const Settings& lineage) {
  std::set<std::string> read;
  for (const auto& [key, setting] : lineage) {
    if (!key.ends_with(".from")) continue;
    if (!std::ranges::all_of(setting.words, [&](const std::string& node) { return read.insert(node).second; }))
      return true;
  }
  return false;
}

LabelRow with_photo(LabelRow row, const Annotation& face) {
  if (!face.fields.contains(preview_field)) return row;
  const auto& preview = face.field<PhotoPreview>(preview_field);
  row.photo = [pixels = preview.pixels] { return image_uri(pixels, PhotoPreview::max_side); };
  row.photo_size = preview.size;
  return row;
}

bool writes_parquet(const WriteLabels& step) {
  return (step.format == "auto" || step.format == "parquet") && rows_file(step.out) != step.out;
}

class WriteLabelsNode : public Node {
 public:
  explicit WriteLabelsNode(WriteLabels options) : options_(std::move(options)) {
    if (writes_parquet(options_)) parquet_path_ = std::exchange(options_.out, rows_file(options_.out));
  }

  [[nodiscard]] Execution execution() const override { return {.own_threads = 1}; }

  void declare(TypeMap& upstream) override {
    if (!options_.report.empty()) {
      upstream.add(OutputPath{options_.report});
      upstream.set(
          PreviewRequest{[this](const std::string& name) { return LabelStats::photo_key(name) <= photo_key_limit_; }});
    }
    if (is_stream(options_.out)) return;
    upstream.set(slot_);
    if (parquet_path_) upstream.add(OutputPath{*parquet_path_});
    upstream.set(StoresDivision{options_.overwrite ? std::nullopt : std::optional(options_.out)});
    for (const char* suffix : {"", ".json", ".journal", ".suspects"}) {
      upstream.add(OutputPath{with_suffix(options_.out, suffix)});
    }
    if (options_.overwrite) return;
    if (const auto detector = LabelStore::detector_of(options_.out)) upstream.set(EarlierDetector{*detector});
  }

  void open() override {
    if (const auto walks = metadata().all<WalkInfo>(); walks.size() == 1) walk_ = walks.front();
    if (const Part* part = metadata().find<Part>()) part_ = *part;
    if (part_ && !walk_) throw UsageError("a part needs a graph with one walk.");
    in_source_order_ = context().input().in_source_order;
    if (!options_.overwrite) require_page_replaceable(options_.report);
    if (parquet_path_) parquet_.emplace(*parquet_path_, options_.overwrite);
    store_.emplace(store_options());
    if (store_->resumes() && has_rejoined_branches(context().lineage())) {
      throw Error(options_.out, " exists, and a graph whose branches join again cannot resume. ", overwrite_advice,
                  ".");
    }
    if (store_->resumes()) context().note(cat("Resuming ", options_.out, ", which has ", store_->images(), " images."));
    if (!is_stream(options_.out)) slot_.guard->emplace(with_suffix(options_.out, ".suspects"));
  }

  void plan(ReadRequest& /*output*/, std::span<ReadRequest> inputs) override {
    if (!store_->resumes()) return;
    inputs.front().skip = [this](const Origin& origin) {
      const bool is_done = store_->is_done(name_of(origin), [&] {
        std::optional<WalkEntry> version = version_of(origin);
        // An earlier run read this file, so its folder was there then.
        if (!version && walk_) require_folder_of(origin.name());
        return version;
      });
      const ClipTag* clip = clip_of(origin);
      const ClipEnd* last_done = clip ? store_->last_clip_of(clip->name) : nullptr;
      return is_done || (last_done && clip->number <= last_done->number);
    };
  }

  void accept(Item& item, Output& /*out*/) override {
    const ClipTag* clip = clip_of(item.origin);
    if (input_ && (name_of(*input_) != name_of(item.origin) || clip_of(*input_) != clip)) end_input();
    input_ = item.origin;
    if (clip) {
      tracks_of(clip->name).add(row_of(item), annotation_of(item));
    } else {
      store_->add_row(row_of(item));
    }
    photo_key_limit_ = store_->stats().photo_key_limit();
  }
  void accept_failure(Item& item, Output& out) override { accept(item, out); }

  void accept_marker(Item& /*item*/, Output& /*out*/) override {
    if (input_) end_input();
    store_->commit();
  }

  bool produce(Output& /*out*/) override {
    const ListingDigest* listing = walk_ && walk_->progress->ended ? &walk_->progress->listing : nullptr;
    // Perhaps the drive is not mounted. The old rows are not to be touched then.
    if (listing && listing->count == 0) throw no_images_found();
    LabelResult result = store_->finish(totals(listing ? *listing : ListingDigest{}));
    if (parquet_) parquet_->write(result);
    if (*slot_.guard) (*slot_.guard)->remove();
    present(result, options_.report, part_ && part_->count > 1, std::bind_front(&Context::note, context()),
            std::bind_front(&Context::warn, context()));
    return false;
  }

  /// The input that has not ended may lack rows, and is left to the next run.
  void interrupt() override {
    if (is_stream(options_.out)) return;
    store_->commit();
    context().note(cat("Stopped. The same command resumes ", options_.out, "."));
  }

 private:
  /// What the journal calls an input. Only a walk's names are unique. Where a node such as shuffle may have parted
  /// the rows of one input, each item counts as an input of its own.
  [[nodiscard]] std::string name_of(const Origin& origin) const {
    if (!in_source_order_) return std::format("{}#{}.{:x}", origin.name(), origin.epoch, origin.key);
    return walk_ ? origin.name() : std::format("{}#{}.{}", origin.name(), origin.epoch, origin.index);
  }

  /// Only rows that are in their source's order can be tracked, and resumed clip by clip.
  [[nodiscard]] const ClipTag* clip_of(const Origin& origin) const {
    return in_source_order_ ? ClipTag::of(origin) : nullptr;
  }

  TrackedRows& tracks_of(const std::string& video) {
    if (tracks_ && video == tracked_video_) return *tracks_;
    tracked_video_ = video;
    const ClipEnd* last_done = store_->last_clip_of(video);
    return tracks_.emplace(last_done ? faces::Tracker(*last_done->tracks) : faces::Tracker(),
                           [this](const LabelRow& row) { store_->add_row(row); });
  }

  [[nodiscard]] LabelRow row_of(const Item& item) const {
    if (item.failure) {
      const Annotation annotation = annotation_of(item);
      return with_photo({.record = annotation.record}, annotation);
    }
    const auto& sample = item.value.as<Sample>();
    if (!sample.prediction.classes) throw UsageError("the sample has lost its prediction.");
    LabelRow row{sample.record, sample.prediction.probabilities, sample.prediction.embedding};
    if (sample.fields.contains(crop_file_field)) row.crop_file = sample.field<std::string>(crop_file_field);
    if (!options_.report.empty()) row.thumbnail = [crop = crop_of(sample)] { return image_uri(crop); };
    return with_photo(std::move(row), sample);
  }

  void end_input() {
    const Origin input = *std::exchange(input_, {});
    const ClipTag* clip = clip_of(input);
    std::optional<ClipEnd> clip_end;
    if (clip) {
      tracks_->flush();
      clip_end = {clip->number, clip->is_last ? std::nullopt : std::optional(tracks_->tracker().state())};
    }
    store_->end_input(name_of(input), FileFingerprint::of(version_of(input).value_or(WalkEntry{})),
                      part_ ? std::optional(input.index) : std::nullopt, clip_end);
    Progress progress{"label", store_->images()};
    if (clip && !clip->is_last) {
      --progress.done;
      progress.detail = cat("at ", clip->start / 1000, " s of a video");
    }
    if (walk_ && walk_->progress->total > 0) progress.total = std::max(walk_->progress->total.load(), progress.done);
    context().progress(progress);
  }

  [[nodiscard]] LabelStoreOptions store_options() const {
    const PredictionInfo& predictor = prediction_info(context());
    const bool named_json = detail::extension_of(options_.out.native()) == ".jsonl";
    LabelStoreOptions store{.out = options_.out, .overwrite = options_.overwrite, .drop_unmet = !in_source_order_};
    store.format = {options_.format == "jsonl" || (options_.format == "auto" && named_json), predictor.model.classes,
                    metadata().find<CropsSaved>() != nullptr, options_.embeddings};
    if (walk_) store.expects_video = walk_->finds_video;
    store.origin = origin();
    Json& settings = store.origin["settings"];
    settings[escape_bytes(context().name()) + ".format"] = store.format.json ? "jsonl" : "csv";
    for (const AppliedStep& step : context().input().steps) {
      if (step.kind == Batch::schema().description().name)
        store.ignored_settings.push_back(escape_bytes(step.name) + ".size");
    }
    for (const std::string& key : store.ignored_settings) settings.erase(key);

    const auto data = predictor.model.training.find("data");
    store.description["detector"] = settings.value("detector", "none");
    store.description["model"] = {
        {"path", escape_bytes(with_urls(predictor.path))},
        {"hash", settings["model"]},
        {"classes", predictor.model.classes},
        {"data", data == predictor.model.training.end() ? "" : escape_bytes(to_string(data->second))}};
    return store;
  }

  [[nodiscard]] Json origin() const {
    Json settings{{"model", model_hash(prediction_info(context()).path)}};
    for (const FaceInfo* faces : metadata().all<FaceInfo>()) settings["detector"] = faces->detector;
    if (const std::string data = data_of(metadata()).hash; !data.empty()) settings["data"] = data;
    if (part_) settings[part_key] = part_->text();
    if (walk_ && walk_->division == Division::archives) settings[division_key] = "archives";
    Settings lineage = context().lineage();
    const Setting at_default = lineage.extract(at_default_key).mapped();
    for (const auto& [key, setting] : lineage) settings[escape_bytes(key)] = escape_bytes(to_string(setting));
    const auto escaped = [](std::vector<std::string> words) {
      for (std::string& word : words) word = escape_bytes(word);
      return words;
    };
    return {{"settings", settings},
            {at_default_key, escaped(at_default.words)},
            {"inputs", escaped(walk_ ? walk_->inputs : std::vector<std::string>())}};
  }

  [[nodiscard]] Json totals(const ListingDigest& listing) const {
    Json totals = Json::object();
    if (walk_) totals["passed_over"] = listing.skipped;
    if (part_) totals["listing"] = {{"count", listing.count}, {"hash", std::format("{:016x}", listing.hash)}};
    return totals;
  }

  WriteLabels options_;
  const WalkInfo* walk_ = nullptr;
  std::optional<Part> part_;
  bool in_source_order_ = true;
  /// With these, `options_.out` is the CSV file that the Parquet file is made from.
  std::optional<fs::path> parquet_path_;
  std::optional<ParquetLabels> parquet_;
  std::optional<LabelStore> store_;
  GuardSlot slot_;
  /// It only falls, so a photo that the report takes always has its preview, however far ahead it was read.
  std::atomic<std::uint32_t> photo_key_limit_ = std::numeric_limits<std::uint32_t>::max();
  /// The input whose rows are arriving.
  std::optional<Origin> input_;
  std::string tracked_video_;
  std::optional<TrackedRows> tracks_;
};

void check_names(const WriteLabels& step) {
  const std::string out = detail::extension_of(step.out.native());
  if (step.format == "auto" && out != ".csv" && out != ".jsonl" && out != ".parquet" && !is_stream(step.out)) {
    throw UsageError(step.out, " should end in .csv, .jsonl or .parquet. For another name, give the format.");
  }
  if (step.format == "parquet" && out != ".parquet") throw UsageError("Parquet needs a file that ends in .parquet.");
  check_report_name(step.report, step.out);
}

}  // namespace

Schema<WriteLabels> WriteLabels::schema() {
  return Schema<WriteLabels>("write_labels",
                             "Writes a row for each face, and for each image without one. Run again, it resumes.")
      .param("out", &WriteLabels::out, "The file. - is standard output.", {.adjustable = true})
      .param("format", &WriteLabels::format, "auto goes by the file's name, and is otherwise csv.",
             {.choices = {"auto", "csv", "jsonl", "parquet"}})
      .param("embeddings", &WriteLabels::embeddings, "Add the column 'embedding', which infer must keep.")
      .param("report", &WriteLabels::report, "An HTML file with counts, galleries and failures.", {.adjustable = true})
      .param("overwrite", &WriteLabels::overwrite, "Start again. An edited file is kept under another name.",
             {.adjustable = true})
      .check(check_names);
}
std::unique_ptr<Node> WriteLabels::make() const { return std::make_unique<WriteLabelsNode>(*this); }

void merge_labels(const std::vector<fs::path>& parts, const WriteLabels& output, const GraphOptions& run) {
  check_report_name(output.report, output.out);
  if (!output.overwrite) require_page_replaceable(output.report);
  const auto progress = [&](std::uint64_t images, std::uint64_t total) {
    if (run.on_progress) run.on_progress({"merge", images, total});
  };
  const Print note = run.on_note ? run.on_note : [](const std::string&) {};
  std::optional<ParquetLabels> parquet;
  if (writes_parquet(output)) parquet.emplace(output.out, output.overwrite);
  LabelResult result = merge_label_files(parts, {rows_file(output.out), output.overwrite, progress});
  if (parquet) parquet->write(result);
  note(cat("Merged the rows from ", label_files_among(parts).size(), " parts."));
  if (const Json& skipped = result.record.at("passed_over"); !skipped.empty()) note(describe_skipped(skipped));
  present(result, output.report, false, note, run.on_warning ? run.on_warning : note);
}

}  // namespace swaflow
