#include <swaflow/datasets/labels/journal.hpp>

#include <fcntl.h>

#include <swaflow/datasets/labels/parquet_labels.hpp>
#include <swaflow/datasets/labels/record.hpp>
#include <swaflow/datasets/storage/path_text.hpp>

namespace swaflow {
namespace {

using Result = LabelReader::Result;

constexpr std::uint64_t read_block_size = 1 << 15;
constexpr std::uint64_t write_block_size = 1 << 20;

File open_journal(const fs::path& path) {
  make_folders(path.parent_path());
  File journal(with_suffix(path, ".journal"), O_RDWR | O_CREAT | O_APPEND);
  journal.lock();
  return journal;
}

/// Where the new journal waits while the rows are replaced.
fs::path next_journal(const fs::path& path) { return path.parent_path() / cat(".", path.filename(), ".next.partial"); }

std::string line_for(Json entry, const std::string& piece) {
  entry["bytes"] = piece.size();
  entry["sum"] = hash_text(piece);
  return entry.dump() + '\n';
}

Json ending_of(const Json& entry) { return entry.contains("finished") ? entry.value("listing", Json(true)) : Json(); }

std::uint64_t size_of(const fs::path& path) { return fs::exists(path) ? fs::file_size(path) : 0; }

/// The file is closed each time, since some mounts of object stores save it only then.
void append_durably(const fs::path& path, std::string_view text) {
  const File file(path, O_WRONLY | O_APPEND);
  file.write(text);
  file.sync();
}

}  // namespace

fs::path main_label_file(const fs::path& path) {
  const fs::path side = path.extension();
  const fs::path main = fs::path(path).replace_extension();
  const bool is_side = side == ".journal" || side == ".suspects" || (side == ".json" && main.has_extension());
  std::error_code absent;
  const fs::path label_file = is_side ? main : rows_file(path);
  return label_file == path || fs::exists(with_suffix(path, ".journal"), absent) ? path : label_file;
}

std::string_view LabelReader::Blocks::rest() {
  if (used == block.size() && size_of(path) > offset) {
    const File file(path, O_RDONLY);
    block.resize(std::min(read_block_size, file.size() - offset));
    file.read_at(offset, std::as_writable_bytes(std::span(block)));
    offset += block.size();
    used = 0;
  }
  return std::string_view(block).substr(used);
}

bool LabelReader::Blocks::take(std::size_t most, std::string& text) {
  const std::string_view taken = rest().substr(0, most);
  text += taken;
  used += taken.size();
  return !taken.empty();
}

bool LabelReader::next_entry() {
  std::string line;
  while (!line.ends_with('\n')) {
    const std::string_view rest = journal_.rest();
    if (!journal_.take(std::min(rest.find('\n'), rest.size()) + 1, line)) return false;
  }
  line_extent_ = {journal_.position() - line.size(), journal_.position()};
  entry_ = Json::parse(line, nullptr, false);
  return entry_.is_object() && entry_.contains("bytes") && entry_.contains("sum");
}

Result LabelReader::next() {
  piece_.clear();
  if (!next_entry()) return file_.rest().empty() ? Result::end : Result::edited;
  for (const std::uint64_t bytes = entry_.at("bytes"); piece_.size() < bytes;) {
    if (!file_.take(bytes - piece_.size(), piece_)) return explain_short_piece();
  }
  return hash_text(piece_) == entry_.at("sum") ? Result::piece : Result::edited;
}

/// A piece that was cut off lacks the end of a row, and its file was never finished.
Result LabelReader::explain_short_piece() {
  const auto rows = std::ssize(entry_.value("rows", Json::array()));
  if (piece_.ends_with('\n') && std::ranges::count(piece_, '\n') >= rows) return Result::edited;
  while (next_entry()) {
    if (entry_.contains("finished")) return Result::edited;
  }
  return Result::cut_off;
}

void BufferedDraft::add(std::string_view text) {
  pending_ += text;
  if (pending_.size() >= write_block_size) flush();
}

const fs::path& BufferedDraft::flush() {
  file_.file().write(std::exchange(pending_, {}));
  return file_.file().path();
}

void BufferedDraft::commit() {
  flush();
  file_.commit();
}

// The rows are written through a link, as appending does.
LabelDraft::LabelDraft(const fs::path& path)
    : rows(fs::is_symlink(path) ? resolved(path) : path), journal(next_journal(path)) {}

void LabelDraft::add(Json entry, const std::string& piece) {
  journal.add(line_for(std::move(entry), piece));
  rows.add(piece);
}

LabelFile::LabelFile(fs::path path) : path_(std::move(path)), journal_(open_journal(path_)) {
  if (!fs::exists(next_journal(path_))) return;
  LabelReader reader(path_, next_journal(path_));
  Result result = reader.next();
  while (result == Result::piece) result = reader.next();
  if (result == Result::end) adopt_next_journal();
  fs::remove(next_journal(path_));
}

Json LabelFile::first_entry(const Json& origin) { return {{"format", label_format_version}, {"origin", origin}}; }

std::optional<Json> LabelFile::origin_of(const fs::path& path) {
  LabelReader reader(path);
  if (!reader.next_entry() || !is_known_format(reader.entry())) return {};
  return reader.entry().at("origin");
}

bool LabelFile::has_content() const {
  LabelReader reader(path_);
  const std::uint64_t size = size_of(path_);
  if (size == 0 || !reader.next_entry() || size > reader.entry().at("bytes")) return size > 0;
  // Someone may have deleted every row of a finished file.
  bool had_rows = false;
  while (reader.next_entry()) {
    if (reader.entry().contains("finished") && had_rows) return true;
    had_rows = had_rows || reader.entry().at("bytes") > 0;
  }
  return LabelReader(path_).next() == Result::edited;
}

bool LabelFile::replay(const Visit& visit) {
  LabelReader reader(path_);
  size_ = 0;
  journal_size_ = 0;
  Result result = reader.next();
  for (; result == Result::piece; result = reader.next()) {
    size_ = reader.piece_extent().end;
    journal_size_ = reader.line_extent().end;
    ending_ = ending_of(reader.entry());
    if (visit) visit(reader);
  }
  return result != Result::edited;
}

void LabelFile::start(const Json& origin, const std::string& header) {
  size_ = 0;
  journal_size_ = 0;
  resume();
  append(first_entry(origin), header);
  commit();
}

void LabelFile::resume() {
  const File file(path_, O_WRONLY | O_CREAT);
  if (file.size() != size_) file.truncate(size_);
  journal_.truncate(journal_size_);
}

void LabelFile::append(Json entry, const std::string& piece) {
  ending_ = ending_of(entry);
  pending_entries_ += line_for(std::move(entry), piece);
  pending_pieces_ += piece;
}

void LabelFile::commit() {
  if (pending_entries_.empty()) return;
  if (size_of(path_) != size_) throw Error(path_, " was edited or moved during the run. ", overwrite_advice, ".");
  try {
    append_durably(journal_.path(), pending_entries_);
    append_durably(path_, pending_pieces_);
  } catch (const Error&) {
    resume();
    throw;
  }
  journal_size_ += std::exchange(pending_entries_, {}).size();
  size_ += std::exchange(pending_pieces_, {}).size();
}

void LabelFile::finish(const Json& listing) {
  commit();
  Json entry{{"finished", true}};
  if (!listing.is_null()) entry["listing"] = listing;
  if (ending_ != ending_of(entry)) append(entry, "");
  commit();
}

void LabelFile::replace(LabelDraft& draft) {
  draft.journal.commit();
  draft.rows.commit();
  adopt_next_journal();
  fs::remove(next_journal(path_));
}

/// It is copied and not renamed, because the lock belongs to the journal's file.
void LabelFile::adopt_next_journal() {
  const File next(next_journal(path_), O_RDONLY);
  journal_.truncate(0);
  std::string block;
  for (std::uint64_t offset = 0; offset < next.size(); offset += block.size()) {
    block.resize(std::min(write_block_size, next.size() - offset));
    next.read_at(offset, std::as_writable_bytes(std::span(block)));
    journal_.write(block);
  }
  journal_.sync();
}

}  // namespace swaflow
