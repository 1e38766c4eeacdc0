#include <xxhash.h>

#include <algorithm>
#include <array>

#include <swaflow/core/error.hpp>
#include <swaflow/core/prefetcher.hpp>
#include <swaflow/datasets/part.hpp>
#include <swaflow/datasets/remote/paths.hpp>
#include <swaflow/datasets/remote/requests.hpp>
#include <swaflow/datasets/shards/shard_cache.hpp>
#include <swaflow/datasets/shards/shard_pixels.hpp>

namespace swaflow {
namespace {

using namespace detail;

constexpr std::size_t indexes_read_at_once = 16;

struct Hasher {
  std::uint64_t value = 0;

  template <class Range>
  void add(const Range& range) {
    value = XXH3_64bits_withSeed(std::data(range), std::size(range) * sizeof(*std::data(range)), value);
  }

  void add(const ShardInfo& info) {
    for (const auto& name : info.classes) add(name);
    add(std::array{info.framing.scale, info.framing.shift_x, info.framing.shift_y});
  }

  void add(const Record& record, const StoredImage& image) {
    for (const auto* text : {&record.name, &record.status, &record.error}) add(*text);
    add(record.votes);
    add(std::array{record.label, record.face, record.rotation});
    add(std::array{record.box.x, record.box.y, record.box.width, record.box.height, record.score});
    add(std::array{record.hash, image.checksum});
  }
};

void refuse_part(const fs::path& path, const Settings& origin) {
  const auto part = origin.find(part_key);
  if (part == origin.end()) return;
  throw Error(path, ": this is only part ", to_string(part->second),
              " of a data set. Join the parts with 'swaflow merge PART... --out DATA'.");
}

}  // namespace

struct ShardSet::State {
  struct Row {
    Record record;
    /// With its offset in the file.
    StoredImage image;
    std::size_t file;
  };

  std::vector<fs::path> paths;
  /// One of these reads the pixels.
  std::optional<ShardPixels> pixels;
  std::unique_ptr<ShardCache> cache;
  std::vector<ShardCache::Source> urls;
  std::vector<Row> rows;
  /// The newest shard's, without its rows.
  ShardIndex newest;
  Hasher hash;
  bool all_gray = true;
  int largest_side = 0;
  std::uint64_t bytes = 0;

  void open_pixels() {
    if (urls.empty()) {
      pixels.emplace(paths, bytes);
    } else {
      cache = std::make_unique<ShardCache>(urls);
    }
  }

  void append_all() {
    Prefetcher<ShardIndex> indexes;
    for (std::size_t file = 0; file < paths.size(); ++file) {
      while (indexes.size() < std::min(indexes_read_at_once, paths.size() - file)) {
        indexes.push([path = paths[file + indexes.size()]](const std::stop_token&) { return read_shard_index(path); });
      }
      ShardIndex shard = indexes.pop();
      require_next_shard(paths[file], shard, file == 0 ? nullptr : &newest);
      append(std::move(shard), file);
    }
  }

  void append(ShardIndex shard, std::size_t file) {
    if (file == 0) hash.add(shard.info);
    if (is_url(paths[file].native())) urls.push_back({paths[file], shard.checksum});
    for (std::size_t i = 0; i < shard.records.size(); ++i) {
      auto image = shard.images[i];
      image.offset += shard.pixels_offset;
      hash.add(shard.records[i], image);
      bytes += image.bytes();
      all_gray &= image.channels != 3;
      largest_side = std::max({largest_side, image.width, image.height});
      rows.push_back({std::move(shard.records[i]), image, file});
    }
    shard.records = std::vector<Record>();
    shard.images = std::vector<StoredImage>();
    newest = std::move(shard);
  }
};

std::vector<fs::path> shard_files(const fs::path& folder) {
  std::vector<fs::path> paths = folder_entries(folder);
  std::erase_if(paths, [](const fs::path& path) {
    return path.extension() != ".h5" || path.filename().native().starts_with('.');
  });
  std::ranges::sort(paths);
  return paths;
}

ShardSet::ShardSet(const fs::path& path, Unfinished unfinished) {
  const auto state = std::make_shared<State>();
  state_ = state;
  if (std::error_code ignored; is_url(path.native()) ? !is_folder(path) : !fs::is_directory(path, ignored)) {
    state->paths = {path};
    state->append(read_shard_index(path), 0);
    state->open_pixels();
    if (unfinished == Unfinished::refuse) refuse_part(path, origin());
    return;
  }
  state->paths = shard_files(path);
  if (state->paths.empty()) {
    for (const char* split : {"test", "valid", "train"}) {
      if (!shard_files(path / split).empty())
        throw Error(path, ": no shards here. Name one split, such as ", path / split, ".");
    }
    throw Error(path, ": no shards (*.h5) here. Make them with 'swaflow pack'.");
  }
  state->append_all();
  state->open_pixels();
  if (unfinished == Unfinished::accept) return;
  refuse_part(path, origin());
  if (!finished()) {
    throw Error(path, ": the split is unfinished: ", shard_name(state->newest.number + 1),
                " is missing. Run the same 'swaflow pack' again, or copy the rest.");
  }
}

cv::Mat ShardSet::pixels(std::size_t row) const {
  const auto& [record, image, file] = state_->rows.at(row);
  if (state_->cache) return state_->cache->pixels(file, image, record.name);
  return state_->pixels->read(file, image, record.name);
}

cv::Size ShardSet::image_size(std::size_t row) const {
  const auto& image = state_->rows.at(row).image;
  return {image.width, image.height};
}

void ShardSet::verify() const {
  const auto read = [&](std::size_t row) { static_cast<void>(pixels(row)); };
  remote::in_parallel(size(), read, state_->cache ? remote::requests_in_flight : 1);
}

std::size_t ShardSet::size() const { return state_->rows.size(); }
const Record& ShardSet::record(std::size_t row) const { return state_->rows.at(row).record; }
const ShardInfo& ShardSet::info() const { return state_->newest.info; }
std::uint64_t ShardSet::hash() const { return state_->hash.value; }
bool ShardSet::all_gray() const { return state_->all_gray; }
int ShardSet::largest_side() const { return state_->largest_side; }
bool ShardSet::finished() const { return state_->newest.last; }
std::uint64_t ShardSet::consumed() const { return state_->newest.consumed; }
const std::vector<fs::path>& ShardSet::files() const { return state_->paths; }

}  // namespace swaflow
