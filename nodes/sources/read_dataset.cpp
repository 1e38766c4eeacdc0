#include <swaflow/nodes/sources/read_dataset.hpp>

#include <format>
#include <numeric>

#include <swaflow/core/launcher.hpp>
#include <swaflow/core/memory.hpp>
#include <swaflow/datasets/classes.hpp>
#include <swaflow/datasets/layouts/entry_reader.hpp>
#include <swaflow/datasets/layouts/member_index.hpp>
#include <swaflow/datasets/layouts/video_frames.hpp>
#include <swaflow/datasets/remote/paths.hpp>
#include <swaflow/datasets/storage/path_text.hpp>
#include <swaflow/nodes/metadata.hpp>
#include <swaflow/nodes/placeholders.hpp>
#include <swaflow/nodes/sinks/protect.hpp>
#include <swaflow/nodes/sources/data_framing.hpp>
#include <swaflow/nodes/sources/file_source.hpp>

namespace swaflow {
namespace {

/// The ranks of a machine may hold the process's memory limit, divided by this, in members of archives.
constexpr int member_memory_divisor = 4;

std::string hex(std::uint64_t hash) { return std::format("{:016x}", hash); }

/// Frames move the later entries, so they change the catalog's hash.
std::string with_frames(const std::string& hash) { return hex(hash_text(hash + " with frames")); }

class ReadDatasetNode : public Node {
 public:
  explicit ReadDatasetNode(ReadDataset options) : options_(std::move(options)) {}

  void open() override {
    const auto* earlier = context().downstream().find<EarlierData>();
    feeds_loader_ = context().downstream().find<FeedsLoader>() != nullptr;
    DataInfo data{.hash = list(earlier)};
    frames_.emplace(context().threads());
    context().note(cat("Reading ", options_.path, " as ", catalog_.format, ": ", catalog_.entries.size(), " images."));
    for (const std::string& note : catalog_.notes) context().note(note);
    for (const std::string& warning : catalog_.warnings) context().warn(warning);

    const bool is_published =
        std::set<std::string>{"ferplus", "fer2013", "rafdb", "affectnet"}.contains(catalog_.format);
    data.name = is_published ? catalog_.format : resolved(options_.path).filename().string();
    classes_ = std::make_shared<const std::vector<std::string>>(catalog_.classes);
    data.classes = classes_;
    data.count = catalog_.entries.size();
    data.class_counts.resize(catalog_.classes.size());
    if (!options_.photos && !feeds_loader_) {
      data.framing =
          earlier && earlier->hash == data.hash ? earlier->framing : measure_data_framing(catalog_, context());
    }
    CatalogInfo info{.content_hash = options_.part ? hex(content_fingerprint(catalog_)) : ""};
    for (const Catalog::Entry& entry : catalog_.entries) {
      if (entry.record.label >= 0) ++data.class_counts.at(entry.record.label);
      info.splits.push_back(entry.split);
      if (entry.record.status != "ok") info.unreadable.insert(name_of(entry));
    }
    metadata().expected_samples = data.count;
    metadata().set(std::move(info));
    metadata().set(std::move(data));
    metadata().set(InputPath{options_.path});
    if (options_.part) metadata().set(*options_.part);
    if (feeds_loader_)
      metadata().count = std::ranges::count_if(
          catalog_.entries, [&](const auto& entry) { return is_own(entry) && entry.record.status == "ok"; });
    if (options_.shuffle || options_.epochs > 1) metadata().in_source_order = false;
    if (!options_.shuffle) return;
    const int sharers = launch().value_or(Launch{}).local_size;
    members_.emplace(catalog_, memory_limit() / member_memory_divisor / sharers, context().stop_token());
  }

  void plan(ReadRequest& output, std::span<ReadRequest> /*inputs*/) override {
    skip_ = output.skip;
    // Where the positions are known here, the members that nobody wants are not read.
    if (metadata().count) keep_ = std::exchange(output.keep, {});
    epoch_ = output.first_epoch;
    end_epoch_ = output.end_epoch;
    if (!end_epoch_ && options_.epochs > 1) end_epoch_ = options_.epochs;
  }

  bool produce(Output& out) override {
    if (epoch_ >= end_epoch_.value_or(1)) return false;
    if (next_ == 0 && options_.shuffle) {
      order_.resize(catalog_.entries.size());
      std::iota(order_.begin(), order_.end(), 0);
      context().random({.epoch = epoch_}).shuffle(order_);
    }
    if (next_ < catalog_.entries.size()) {
      send(options_.shuffle ? order_[next_] : next_, out);
      ++next_;
      return true;
    }
    if (end_epoch_) out.mark(Marker::epoch_end, epoch_);
    ++epoch_;
    next_ = 0;
    position_ = 0;
    return true;
  }

 private:
  [[nodiscard]] CatalogOptions catalog_options() const {
    CatalogOptions options = options_.catalog_options();
    options.allow_one_class = !context().downstream().find<StoresDataset>();
    // Graphs that each read one split must agree on the splits, whatever their seeds.
    options.seed = feeds_loader_ || !options_.split.empty() ? 0 : context().seed();
    options.threads = context().threads();
    options.stop = context().stop_token();
    // Drawing a split reads every image.
    if (loads_whole()) options.valid_fraction = 0;
    for (const OutputPath* output : context().downstream().all<OutputPath>()) {
      // Images that this graph saved inside the data set are no class of it.
      if (!fs::exists(output->path / output_list_name) || !is_within(output->path, options_.path)) continue;
      const fs::path inside = options_.path / resolved(output->path).lexically_relative(resolved(options_.path));
      options.exclude.push_back(normal_path(inside));
    }
    return options;
  }

  /// Fills the catalog, and returns its hash.
  std::string list(const EarlierData* earlier) {
    const CatalogOptions options = catalog_options();
    std::string hash = earlier && was_begun_by_0_1(options, *earlier) ? earlier->hash : read_and_hash(options);
    if (!options_.videos || std::ranges::none_of(catalog_.entries, is_whole_video)) return hash;
    if (earlier && earlier->hash == hash) {
      context().warn("These shards were begun without the videos' frames. To take those, add --overwrite.");
      return hash;
    }
    expand_videos(catalog_, options_.fps, options);
    if (options_.shuffle) context().warn("Shuffled frames are slow to decode. Pack the videos, and read the shards.");
    return with_frames(hash);
  }

  /// Reads the source as version 0.1 did, which drew its splits with no groups and so reads no image.
  bool was_begun_by_0_1(CatalogOptions options, const EarlierData& earlier) try {
    if (!options.group_by.empty()) return false;
    options.group_by = "none";
    options.lists_as_0_1 = true;
    return read_and_hash(options) == earlier.hash;
  } catch (const Error&) {
    return false;  // If the fault is the source's, the usual reading meets it too.
  }

  std::string read_and_hash(const CatalogOptions& options) {
    read(options);
    return hex(fingerprint(catalog_));
  }

  void read(const CatalogOptions& options) {
    catalog_ = read_catalog(options_.path, options);
    std::set<std::string> found;
    for (const Catalog::Entry& entry : catalog_.entries) found.insert(entry.split);
    const std::string splits = join({found.begin(), found.end()});
    if (loads_whole() && found.size() > 1) {
      throw UsageError(options_.path, " has the splits ", splits, ". Say which to read, with 'split'.");
    }
    if (options_.split.empty()) return;
    std::set<std::string> wanted;
    for (const std::string& name : options_.split) {
      const std::string split = canonical_split(name).value_or(name);
      if (!found.contains(split)) throw UsageError(options_.path, " has no split '", name, "', only ", splits, ".");
      wanted.insert(split);
    }
    std::erase_if(catalog_.entries, [&](const Catalog::Entry& entry) { return !wanted.contains(entry.split); });
  }

  /// Whether a loader gets every image, and so would train on the test split too.
  [[nodiscard]] bool loads_whole() const {
    return feeds_loader_ && options_.split.empty() && !context().downstream().find<ChoosesSplits>();
  }

  [[nodiscard]] bool is_own(const Catalog::Entry& entry) const {
    return !options_.part || options_.part->owns(split_frame(entry.record.name).file);
  }

  [[nodiscard]] std::string name_of(const Catalog::Entry& entry) const {
    if (!options_.photos || entry.file.empty()) return entry.record.name;
    const std::string file = cat(entry.file, entry.member.empty() ? "" : "/", entry.member);
    const std::optional<Milliseconds> time = split_frame(entry.record.name).time;
    return time ? frame_name(file, *time) : page_name(file, entry.page);
  }

  void send(std::size_t index, Output& out) {
    const Catalog::Entry& entry = catalog_.entries[index];
    if (!is_own(entry)) return;
    const bool is_wanted = !keep_ || keep_(epoch_, position_);
    if (entry.record.status == "ok") ++position_;
    if (!is_wanted) return;
    FileInput input;
    input.file.record = entry.record;
    input.file.classes = classes_;
    input.file.split = entry.split;
    input.file.path = entry.file;
    input.file.page = entry.page;
    input.file.pixels = entry.pixels;
    input.member = entry.member;
    Record& record = input.file.record;
    record.name = name_of(entry);
    Origin origin = context().origin(index, epoch_);
    origin.tag = std::make_shared<InputTag>(input);
    if (skip_ && skip_(origin)) return;
    // An archive or a video may have to be read in order, and so here. Files are left to the parallel nodes that
    // follow.
    const std::optional<Milliseconds> time =
        entry.file.empty() || record.status != "ok" ? std::nullopt : split_frame(record.name).time;
    if (!entry.member.empty() || time) {
      input.file.path.clear();
      try {
        if (time) {
          input.file.pixels = frames_->read(entry.file, entry.member, *time);
        } else {
          input.file.content = members_ && record.status == "ok" ? members_->read(index) : reader_.read(entry);
        }
      } catch (const BadItem& bad) {
        if (feeds_loader_ && record.status == "ok") {
          mark_as_placeholder(input.file, bad, context());
          return out.push(std::move(input.file), std::move(origin));
        }
        record.status = bad.status();
        record.error = bad.what();
      }
    }
    send_input(std::move(input), std::move(origin), out);
  }

  ReadDataset options_;
  Catalog catalog_;
  Classes classes_;
  bool feeds_loader_ = false;
  EntryReader reader_;
  std::optional<FrameReader> frames_;
  /// When shuffling.
  std::optional<MemberIndex> members_;
  std::vector<std::size_t> order_;
  std::function<bool(int, std::uint64_t)> keep_;
  std::function<bool(const Origin&)> skip_;
  int epoch_ = 0;
  std::optional<int> end_epoch_;
  std::size_t next_ = 0;
  /// Counts the good entries of this epoch.
  std::uint64_t position_ = 0;
};

}  // namespace

CatalogOptions ReadDataset::catalog_options() const {
  return {.format = format,
          .class_names = classes,
          .valid_fraction = valid.value_or(0),
          .test_fraction = test,
          .train_on_valid = !valid,
          .group_by = group_by,
          .limit = limit,
          .undersample = undersample,
          .affectnet_classes = affectnet_classes,
          .aligned = aligned,
          .path_column = path_column,
          .label_column = label_column,
          .root = root,
          .boxes = boxes,
          .class_level = class_level,
          .exclude = exclude,
          .keep_classes = keep_classes,
          .photos = photos};
}

Schema<ReadDataset> ReadDataset::schema() {
  std::vector<std::string> formats = catalog_formats();
  formats.insert(formats.begin(), "auto");
  return Schema<ReadDataset>("read_dataset", "Lists a data set's images with their labels and splits.")
      .param("path", &ReadDataset::path, "The data set's folder or archive, or a table.",
             {.required = true, .adjustable = true})
      .param("format", &ReadDataset::format, "Its layout.", {.choices = formats, .adjustable = true})
      .param("split", &ReadDataset::split,
             "The splits to give: train, valid or test. Empty for all. Splits are then drawn with the seed 0, not the "
             "graph's.")
      .param("shuffle", &ReadDataset::shuffle,
             "Give each epoch in a new order. A zip or a compressed tar is then held in memory.")
      .param("epochs", &ReadDataset::epochs, "Passes over the data. A train node asks for its own.", {.min = 1})
      .param("classes", &ReadDataset::classes, "Names for classes that are numbers, in the order of the numbers.")
      .param("valid", &ReadDataset::valid,
             "The fraction of train to hold out, where there is no valid split. With none, valid joins train.",
             {.min = 0, .max = 0.9})
      .param("test", &ReadDataset::test, "The fraction to hold out, where there is no test split.",
             {.min = 0, .max = 0.9})
      // What these decide is in the data's hash, so they need not identify a run.
      .param("group_by", &ReadDataset::group_by,
             "A column, or a regular expression over the names, whose groups a held-out split keeps whole. By default, "
             "a column or a level of folders that names people. Near copies stay together too, unless this is none.",
             {.adjustable = true})
      .param("exclude", &ReadDataset::exclude, "Shell patterns for files and folders to leave out.",
             {.adjustable = true})
      .param("class_level", &ReadDataset::class_level,
             "The level of folders that names the classes, from 1. 0 for no labels.", {.min = 0, .adjustable = true})
      .param("keep_classes", &ReadDataset::keep_classes,
             "Take the classes as written: a single one, a likely typo, or -1.", {.adjustable = true})
      .param("path_column", &ReadDataset::path_column, "A table's column of image paths.", {.adjustable = true})
      .param("label_column", &ReadDataset::label_column, "A table's column of labels.", {.adjustable = true})
      .param("root", &ReadDataset::root, "Where a table's paths start.", {.adjustable = true})
      .param("boxes", &ReadDataset::boxes, "The unit of a table's boxes. none ignores them.",
             {.choices = {"auto", "pixels", "fractions", "percent", "none"}, .adjustable = true})
      .param("limit", &ReadDataset::limit, "Give only this many images, from every split and class. 0 gives all.")
      .param("fps", &ReadDataset::fps, "The frames to take from each second of a video. 0 takes every frame.",
             {.min = 0, .max = 1000})
      .param("videos", &ReadDataset::videos, "Take frames from videos.", {.adjustable = true})
      .param("affectnet_classes", &ReadDataset::affectnet_classes, "7 leaves out contempt.", {.min = 7, .max = 8})
      .param("undersample", &ReadDataset::undersample,
             "Cut the largest classes of train until about this many images are left. 0 keeps all.")
      .param("aligned", &ReadDataset::aligned, "For RAF-DB: the aligned faces, or else the original photos.")
      .param("photos", &ReadDataset::photos,
             "The images are photos for find_faces: each is named by its whole path, and no framing is measured.")
      .param("part", &ReadDataset::part,
             "Give only this slice of the images, counted from 0. Classes, splits and framing are those of the whole.",
             {.adjustable = true});
}
std::unique_ptr<Node> ReadDataset::make() const { return std::make_unique<ReadDatasetNode>(*this); }

}  // namespace swaflow
