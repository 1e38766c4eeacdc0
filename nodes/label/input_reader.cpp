#include <swaflow/nodes/label/input_reader.hpp>

namespace swaflow {

using Kind = Walker::Entry::Kind;

std::optional<InputReader::Input> InputReader::next() {
  while (!shard_ || row_ == shard_->size()) {
    shard_.reset();
    std::optional<Walker::Entry> entry = walker_.next();
    if (!entry) return {};
    if (entry->kind == Kind::shard) open_shard(*entry);
    if (shard_) continue;

    Input input{{}, std::make_shared<InputTag>(entry->name)};
    input.tag->stamp = Stamp::of(*entry);
    input.tag->max_bytes = options_.max_bytes;
    input.tag->from_folder = entry->from_folder;
    input.file.record.name = entry->name;
    input.file.content = std::move(entry->bytes);
    if (entry->kind == Kind::file) input.file.path = entry->name;
    if (entry->kind == Kind::failure) {
      input.file.record.status = entry->status;
      input.file.record.error = entry->error;
    }
    return input;
  }
  return next_row();
}

void InputReader::open_shard(Walker::Entry& entry) try {
  shard_.emplace(entry.name, ShardSet::Unfinished::accept);
  row_ = 0;
} catch (const Error& error) {
  // Someone else's HDF5 file among the photos is no reason to stop.
  if (fs::path(entry.name).filename().string().starts_with("shard-")) throw;
  entry = {.kind = Kind::failure, .name = entry.name, .status = "unsupported", .error = error.what()};
}

InputReader::Input InputReader::next_row() {
  const std::size_t row = row_++;
  const Record& record = shard_->record(row);
  Input input{{}, std::make_shared<InputTag>(cat(shard_->files().front(), "#", row))};
  input.tag->stamp = Stamp::of({.size = hash_text(record.name), .modified = record.hash});
  input.file.record = record;
  input.file.is_face = true;
  input.file.fields[framing_field] = shard_->framing();
  if (!options_.wants_bytes || options_.wants_bytes(input.tag->name)) input.file.pixels = shard_->pixels(row);
  return input;
}

std::string describe_counts(const std::map<std::string, std::uint64_t>& counts) {
  std::vector<std::string> parts;
  parts.reserve(counts.size());
  for (const auto& [kind, count] : counts) parts.push_back(cat(count, " ", kind));
  return join(parts);
}

}  // namespace swaflow
