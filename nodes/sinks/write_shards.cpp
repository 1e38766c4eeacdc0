#include <swaflow/nodes/sinks/write_shards.hpp>

#include <swaflow/datasets/layouts/entry_reader.hpp>
#include <swaflow/datasets/shards/dataset_writer.hpp>
#include <swaflow/datasets/shards/shard_parts.hpp>
#include <swaflow/datasets/shards/summary.hpp>
#include <swaflow/datasets/storage/storage.hpp>
#include <swaflow/nodes/faces/crash_guard.hpp>
#include <swaflow/nodes/faces/find_faces.hpp>
#include <swaflow/nodes/metadata.hpp>
#include <swaflow/nodes/sources/read_dataset.hpp>
#include <swaflow/nodes/sources/walk.hpp>

namespace swaflow {
namespace {

constexpr const char* detector_key = "detector";

class WriteShardsNode : public Node {
 public:
  explicit WriteShardsNode(WriteShards options) : options_(std::move(options)) {}

  void declare(TypeMap& upstream) override {
    upstream.set(slot_);
    upstream.set(StoresDataset{});
    upstream.add(OutputPath{options_.out});
    if (!options_.overwrite) earlier_ = DatasetWriter::earlier_info(options_.out);
    if (!earlier_) return;
    Settings origin = earlier_->origin;
    upstream.set(EarlierData{to_string(origin[source_hash_key]), earlier_->framing});
    if (origin.contains(detector_key)) upstream.set(EarlierDetector{to_string(origin[detector_key])});
  }

  void open() override {
    if (context().input().in_source_order) catalog_ = metadata().find<CatalogInfo>();
    is_part_ = metadata().find<Part>() != nullptr;
    if (is_part_ && !context().input().in_source_order)
      throw UsageError("shards in parts need one source, and only nodes that keep no state after it.");
    total_ = data_of(context().input()).count;
    const ShardInfo info = describe();
    index_.emplace(info.classes);
    if (options_.overwrite) refuse_own_input();
    shards_.emplace(
        options_.out, info,
        DatasetWriterOptions{.limits = {.bytes = static_cast<std::uint64_t>(options_.shard_megabytes) << 20},
                             .overwrite = options_.overwrite,
                             .retry = [this](const Record& record) { return may_succeed_now(record); }});
    if (shards_->resumes()) context().note(cat("Resuming ", options_.out, "."));
    slot_.guard->emplace(options_.out / ".suspects");
  }

  /// Where the source does not tell each input's split, what is done is read again and dropped.
  void plan(ReadRequest& /*output*/, std::span<ReadRequest> inputs) override {
    if (!catalog_ || !shards_->resumes()) return;
    inputs.front().skip = [this](const Origin& origin) {
      return origin.index < shards_->consumed(catalog_->splits.at(origin.index));
    };
  }

  void accept(Item& item, Output& out) override { store(item, item.value.as<Sample>().pixels(), out); }
  void accept_failure(Item& item, Output& out) override { store(item, {}, out); }

  bool produce(Output& /*out*/) override {
    // One of many parts may well have no image, or only bad ones.
    if (!shards_->resumes() && images_ == 0 && !is_part_)
      throw Error("no image could be read", first_error_, first_error_.ends_with('.') ? "" : ".");
    // A part has every split, so that merge can tell an empty one from a missing one.
    for (const char* split : ShardParts::splits) {
      if (is_part_) shards_->split(split);
    }
    for (const std::string& line : shards_->finish(catalog_ ? total_ : position_ + 1)) context().warn(line);
    if (*slot_.guard) (*slot_.guard)->remove();
    const DatasetSummary summary = summarise_dataset(options_.out);
    for (const std::string& line : summary.lines) context().note(line);
    for (const std::string& line : summary.warnings) context().warn(line);
    return false;
  }

  void interrupt() override {
    if (shards_ && images_ > 0) shards_->flush();
  }

 private:
  [[nodiscard]] ShardInfo describe() const {
    const DataInfo data = data_of(context().input());
    ShardInfo info{options_.classes.empty() ? *data.classes : options_.classes, data.framing, context().lineage()};
    info.origin[source_key] = to_setting(data.name);
    info.origin[source_hash_key] = to_setting(data.hash);
    for (const FaceInfo* faces : metadata().all<FaceInfo>()) {
      info.framing = faces->framing;
      info.origin[detector_key] = to_setting(faces->detector);
    }
    if (!is_part_) return info;
    info.origin[part_key] = to_setting(*metadata().find<Part>());
    if (catalog_ && (!earlier_ || earlier_->origin.contains(content_key)))
      info.origin[content_key] = to_setting(catalog_->content_hash);
    return info;
  }

  void refuse_own_input() const {
    std::vector<fs::path> inputs;
    for (const DataInfo* source : metadata().all<DataInfo>()) {
      if (source->shards) inputs.insert(inputs.end(), source->shards->files().begin(), source->shards->files().end());
    }
    for (const WalkInfo* walk : metadata().all<WalkInfo>()) {
      std::ranges::copy_if(walk->inputs, std::back_inserter(inputs),
                           [](const fs::path& input) { return input.extension() == ".h5" || holds_shards(input); });
    }
    if (std::ranges::any_of(inputs,
                            [&](const fs::path& input) { return DatasetWriter::replaces(options_.out, input); }))
      throw Error(options_.out, " is what this graph reads, so it cannot be overwritten. Choose another output.");
  }

  [[nodiscard]] bool may_succeed_now(const Record& record) const {
    return is_transient_failure(record.status, record.error) &&
           !(catalog_ && catalog_->unreadable.contains(record.name));
  }

  void store(const Item& item, const cv::Mat& pixels, Output& out) {
    // A run resumes from a count: of the source's inputs if it knows their places, and else of the items that came.
    position_ = catalog_ || is_part_ ? item.origin.index : received_++;
    context().progress({"pack", position_ + 1, total_ > 0 ? std::optional(total_) : std::nullopt});
    Annotation annotation = annotation_of(item);
    if (is_part_ && annotation.split.empty()) annotation.split = "train";
    if (position_ < shards_->consumed(annotation.split)) return out.drop();
    if (catalog_ && failed_outside_file(annotation.record) && may_succeed_now(annotation.record)) {
      interrupt();
      throw source_lost(annotation.name());
    }
    if (item.failure && first_error_.empty()) {
      const Failure& failure = *item.failure;
      first_error_ = cat("; ", failure.item, ": ", failure.message.empty() ? failure.status : failure.message);
    }
    if (!translate(annotation)) return out.drop();
    images_ += !item.failure;
    ShardWriter& shards = shards_->split(annotation.split);
    shards.advance(position_);
    shards.add(annotation.record, pixels);
  }

  /// Into the classes of the shards, by name. Votes for other classes are dropped, and so is such a label.
  bool translate(Annotation& annotation) {
    Record& record = annotation.record;
    std::vector<float> votes(record.votes.empty() ? 0 : index_->classes().size());
    for (int i = 0; i < std::ssize(record.votes); ++i) {
      if (const int place = (*index_)(annotation, i); place >= 0) votes[place] += record.votes[i];
    }
    record.votes = std::move(votes);
    if (record.label < 0) return true;
    const int label = (*index_)(annotation, record.label);
    if (label < 0 && (options_.classes.empty() || !annotation.classes))
      throw UsageError("its label is not one of the source's classes. Name them in 'classes'.");
    if (label < 0 && left_out_.insert(annotation.label()).second)
      context().warn(cat("Images of the class '", annotation.label(), "' are left out: it is not among 'classes'."));
    record.label = label;
    return label >= 0;
  }

  WriteShards options_;
  std::optional<ShardInfo> earlier_;
  std::optional<DatasetWriter> shards_;
  std::optional<ClassIndex> index_;
  const CatalogInfo* catalog_ = nullptr;
  GuardSlot slot_;
  bool is_part_ = false;
  std::uint64_t total_ = 0, received_ = 0, position_ = 0, images_ = 0;
  std::set<std::string> left_out_;
  std::string first_error_;
};

}  // namespace

Schema<WriteShards> WriteShards::schema() {
  return Schema<WriteShards>("write_shards",
                             "Stores samples as HDF5 shards, in a folder for each split. Run again, it resumes.")
      .param("out", &WriteShards::out, "The folder.", {.required = true, .adjustable = true})
      .param("classes", &WriteShards::classes,
             "What the labels mean, for a source that does not say. Otherwise, the classes to keep.")
      .param("shard_megabytes", &WriteShards::shard_megabytes, "The size of a shard.",
             {.min = 1, .max = 4096, .adjustable = true})
      .param("overwrite", &WriteShards::overwrite, "Start again. The old shards stay until the new ones are finished.",
             {.adjustable = true});
}
std::unique_ptr<Node> WriteShards::make() const { return std::make_unique<WriteShardsNode>(*this); }

}  // namespace swaflow
