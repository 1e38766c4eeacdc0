#include <swaflow/nodes/sources/input_reader.hpp>

#include <swaflow/datasets/labels/journal.hpp>
#include <swaflow/datasets/storage/storage.hpp>

namespace swaflow {
namespace {

using Kind = WalkEntry::Kind;

/// That of a member that is read ahead, before the earlier archives have been counted.
constexpr std::uint64_t unknown_index = std::numeric_limits<std::uint64_t>::max();
/// Where parts divide by archive, an index is the input's place, and in these low bits the member's.
constexpr int member_bits = 32;

/// What other parts write into an input folder comes and goes as they run.
bool is_output(const fs::path& path) {
  std::error_code absent;
  return Part::in_name(path) || fs::exists(with_suffix(main_label_file(path), ".journal"), absent);
}

/// By its name, or by the mark at its end. Throws BadItem if it cannot be opened.
bool is_our_shard(const fs::path& path) {
  constexpr std::string_view mark = "SWASHARD";
  detail::InputFile file(path);
  std::string end(std::min(file.status().size, mark.size()), 0);
  file.read_at(file.status().size - end.size(), end);
  return end == mark || path.filename().native().starts_with("shard-");
}

}  // namespace

InputReader::InputReader(std::vector<std::string> paths, WalkOptions options, std::optional<Part> part, Wants wants,
                         Division division)
    : part_(part),
      division_(part ? division : Division::images),
      wants_(std::move(wants)),
      max_bytes_(options.max_bytes),
      walker_(std::move(paths), narrowed(std::move(options))) {}

WalkOptions InputReader::narrowed(WalkOptions options) const {
  const bool by_archive = division_ == Division::archives;
  options.wants_member = [this, by_archive](const WalkEntry& entry) {
    return (by_archive || owns(entry.name)) && wants_(input_of(entry, unknown_index));
  };
  if (by_archive) options.wants_archive = [this](const std::string& path) { return owns_archive(*part_, path); };
  if (part_) options.counts = [this](const std::string& name) { return owns(name) && !is_output(name); };
  return options;
}

std::optional<FileInput> InputReader::next() {
  while (true) {
    if (std::optional<FileInput> row = next_row()) return row;
    std::optional<WalkEntry> entry = walker_.next();
    if (!entry) return {};
    if (entry->kind == Kind::shard) open_shard(*entry);
    if (shard_) continue;
    if (entry->kind == Kind::archive) {
      // Parts must also agree that this is an archive, or each might leave it to the other.
      count(entry->name + '/');
    } else if (division_ == Division::archives && !entry->archive.empty()) {
      return input_of(std::move(*entry), last_index() + members_++);
    } else {
      count(entry->name);
      if (owns(entry->name)) return input_of(std::move(*entry), last_index());
    }
  }
}

void InputReader::count(const std::string& name) {
  ++count_;
  hash_ = scramble(hash_ ^ hash_text(name));
  members_ = 0;
}

std::uint64_t InputReader::last_index() const {
  return division_ == Division::archives ? (count_ - 1) << member_bits : count_ - 1;
}

FileInput InputReader::input_of(WalkEntry entry, std::uint64_t index) const {
  FileInput input{.name = entry.name, .index = index, .max_bytes = max_bytes_};
  input.file.record.name = entry.name;
  input.file.content = std::exchange(entry.bytes, {});
  if (entry.kind == Kind::file) input.file.path = entry.name;
  // It may be wanted after all, now that it has an index.
  if (entry.kind == Kind::member && !entry.archive.empty() && input.file.content.empty() && entry.size != 0U) {
    input.file.path = entry.archive;
    input.member = entry.name.substr(entry.archive.size() + 1);
  }
  if (entry.kind == Kind::failure) {
    input.file.record.status = entry.status;
    input.file.record.error = entry.error;
  }
  input.entry = std::move(entry);
  return input;
}

void InputReader::open_shard(WalkEntry& entry) try {
  // Someone else's HDF5 file among the photos is no reason to stop.
  if (!is_our_shard(entry.name)) throw BadItem("unsupported", "This file is not a shard that swaflow wrote.");
  shard_.emplace(ShardSet(entry.name, ShardSet::Unfinished::accept));
  row_ = 0;
} catch (const BadItem& bad) {
  entry.require_source(bad);
  entry = {.kind = Kind::failure, .name = entry.name, .status = bad.status(), .error = bad.what()};
}

/// Our next row of the open shard. After the last, the shard is closed.
std::optional<FileInput> InputReader::next_row() {
  while (shard_ && row_ < shard_->shards.size()) {
    const ShardSet& shards = shard_->shards;
    const std::size_t row = row_++;
    const Record& record = shards.record(row);
    const std::string name = shards.files().front().native() + '#' + std::to_string(row);
    hash_ ^= record.hash;
    count(name);
    if (!owns(name)) continue;
    // A row has no size or time of its own, so hashes of its content stand in for them.
    const WalkEntry entry{.kind = Kind::shard, .name = name, .size = hash_text(record.name), .modified = record.hash};
    FileInput input = input_of(entry, last_index());
    input.file = {shard_->annotation(row)};
    input.file.fields[framing_field] = shards.framing();
    if (wants_(input)) input.file.pixels = shards.pixels(row);
    return input;
  }
  shard_.reset();
  return {};
}

}  // namespace swaflow
