#include <swaflow/nodes/sources/read_shards.hpp>

#include <format>
#include <numeric>

#include <swaflow/core/url.hpp>
#include <swaflow/datasets/shards/shard_pixels.hpp>
#include <swaflow/nodes/metadata.hpp>
#include <swaflow/nodes/sources/shard_reader.hpp>
#include <swaflow/pipeline/source.hpp>

namespace swaflow {
namespace {

/// At 2 ms a read, these fetch 60,000 images a second. Only as many run as the storage's latency calls for.
constexpr int fetch_threads = 128;

class ReadShardsNode : public IndexedSource {
 public:
  explicit ReadShardsNode(ReadShards options)
      : IndexedSource(options.epochs, options.shuffle), options_(std::move(options)) {}

  [[nodiscard]] Execution execution() const override {
    return {.parallel = true, .own_threads = waits_for_storage_ ? fetch_threads : 0};
  }

 private:
  std::uint64_t build_index() override {
    if (shard_files(options_.path).empty() && !shard_files(options_.path / "train").empty()) {
      throw Error(options_.path, " holds several splits. Name one, such as ", options_.path / "test", ".");
    }
    reader_.emplace(ShardSet(options_.path));
    const ShardSet& shards = reader_->shards;
    const auto source = shards.origin().find("source");
    data_ = {.name = source == shards.origin().end() ? "shards" : to_string(source->second),
             .hash = std::format("{:016x}", shards.hash()),
             .classes = reader_->classes,
             .framing = shards.framing(),
             .class_counts = std::vector<std::uint64_t>(shards.classes().size()),
             .shards = shards,
             .all_gray = shards.all_gray(),
             .largest_side = shards.largest_side()};
    std::uint64_t bytes = 0;
    for (std::size_t row = 0; row < shards.size(); ++row) {
      const Record& record = shards.record(row);
      bytes += std::uint64_t(shards.image_size(row).area()) * (shards.all_gray() ? 1 : 3);
      if (!wanted(record)) continue;
      rows_.push_back(row);
      if (record.status != "ok") continue;
      ++data_.count;
      if (record.label >= 0) ++data_.class_counts.at(record.label);
    }
    if (data_.count == 0) {
      throw Error(options_.path, " has no ", options_.keep == "all" ? "" : "labelled ",
                  "images. Pack a data set that has.");
    }
    // A small split ends up in memory, the page cache's or the ShardSet's, so its reads do not wait for long.
    waits_for_storage_ =
        is_url(options_.path.native()) || (bytes > detail::max_held_split_bytes && detail::has_slow_reads(shards));
    metadata().count = data_.count;
    metadata().set(data_);
    return rows_.size();
  }

  void list(std::uint64_t entry, int epoch, Output& out) override {
    const std::size_t row = rows_[entry];
    const Record& record = data_.shards->record(row);
    Item item{.origin = context().origin(row, epoch, record.name)};
    if (record.status == "ok") return out.push(std::move(item));
    item.value = Value::of(sample_at(row));
    out.fail(std::move(item), record.status, record.error);
  }

  [[nodiscard]] Value fetch(const Origin& origin) const override {
    Sample sample = sample_at(origin.index);
    sample.set_pixels(data_.shards->pixels(origin.index));
    return Value::of(std::move(sample));
  }

  [[nodiscard]] Sample sample_at(std::size_t row) const {
    Sample sample;
    static_cast<Annotation&>(sample) = reader_->annotation(row);
    return sample;
  }

  [[nodiscard]] bool wanted(const Record& record) const {
    if (options_.keep == "all") return true;
    const double votes = std::accumulate(record.votes.begin(), record.votes.end(), 0.0);
    return record.status == "ok" && (record.label >= 0 || (options_.keep == "voted" && votes >= options_.min_votes));
  }

  ReadShards options_;
  std::optional<ShardReader> reader_;
  DataInfo data_;
  std::vector<std::size_t> rows_;
  /// Otherwise it is faster to fetch on the graph's threads, where the pixels are used.
  bool waits_for_storage_ = false;
};

}  // namespace

Schema<ReadShards> ReadShards::schema() {
  return Schema<ReadShards>("read_shards", "Reads a split that pack or write_shards made.")
      .one_to_one()
      .param("path", &ReadShards::path, "The split's folder, or one shard.", {.required = true, .adjustable = true})
      .param("shuffle", &ReadShards::shuffle, "Give each epoch in a new order, drawn over the whole split.")
      .param("epochs", &ReadShards::epochs, "Passes over the data. A train node asks for its own.", {.min = 1})
      .param("keep", &ReadShards::keep, "Every row; images with a label; or also those with enough votes.",
             {.choices = {"all", "labelled", "voted"}})
      .param("min_votes", &ReadShards::min_votes, "How many votes are enough.", {.min = 1});
}
std::unique_ptr<Node> ReadShards::make() const { return std::make_unique<ReadShardsNode>(*this); }

}  // namespace swaflow
