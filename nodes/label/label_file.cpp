#include <swaflow/nodes/label/label_file.hpp>

#include <fcntl.h>

#include <fstream>

#include <swaflow/nodes/label/input_tag.hpp>

namespace swaflow {
namespace {

constexpr int version = 1;

File open_journal(const fs::path& path) {
  make_folders(path.parent_path());
  File journal(fs::path(path) += ".journal", O_RDWR | O_CREAT | O_APPEND);
  journal.lock();
  return journal;
}

/// Nothing at the end, or at a line that was cut off.
std::optional<Json> next_entry(std::istream& journal) {
  std::string line;
  if (!std::getline(journal, line) || journal.eof()) return {};
  Json entry = Json::parse(line, nullptr, false);
  if (!entry.is_object() || !entry.contains("bytes") || !entry.contains("sum")) return {};
  return entry;
}

std::uint64_t size_of(const fs::path& path) { return fs::exists(path) ? fs::file_size(path) : 0; }

}  // namespace

LabelFile::LabelFile(fs::path path) : path_(std::move(path)), journal_(open_journal(path_)) {}

bool LabelFile::has_content() const {
  std::ifstream journal(journal_.path());
  const auto first = next_entry(journal);
  const std::uint64_t size = size_of(path_);
  if (size == 0 || !first || size > first->at("bytes")) return size > 0;
  // Someone may have deleted every row of a finished file.
  bool had_rows = false;
  while (const auto entry = next_entry(journal)) {
    if (entry->contains("finished") && had_rows) return true;
    had_rows = had_rows || entry->at("bytes") > 0;
  }
  return false;
}

std::optional<Json> LabelFile::origin() const {
  std::ifstream journal(journal_.path());
  const auto first = next_entry(journal);
  if (!first || first->value("format", 0) != version) return {};
  return first->at("origin");
}

bool LabelFile::replay(const Visit& visit) {
  std::ifstream journal(journal_.path());
  std::ifstream file(path_);
  const std::uint64_t size = size_of(path_);
  size_ = journal_size_ = 0;
  std::string piece;
  while (const auto entry = next_entry(journal)) {
    const std::uint64_t bytes = entry->at("bytes");
    piece.resize(std::min(bytes, size - size_));
    if (!file.read(piece.data(), std::ssize(piece))) throw Error(path_, ": cannot read this file.");
    if (piece.size() < bytes) {
      while (const auto later = next_entry(journal)) {
        if (later->contains("finished")) return false;
      }
      // A write is cut off between two blocks of the disk; a person ends the file with a line.
      return !piece.ends_with('\n') || size % 512 == 0;
    }
    if (hash_text(piece) != entry->at("sum")) return false;
    size_ += bytes;
    journal_size_ = journal.tellg();
    finished_ = entry->contains("finished");
    visit(*entry);
  }
  return size_ == size;
}

void LabelFile::start(const Json& origin, const std::string& header) {
  size_ = journal_size_ = 0;
  resume();
  append({{"format", version}, {"origin", origin}}, header);
  commit();
}

void LabelFile::resume() {
  file_.emplace(path_, O_WRONLY | O_CREAT | O_APPEND);
  if (file_->size() != size_) file_->truncate(size_);
  journal_.truncate(journal_size_);
}

void LabelFile::append(Json entry, const std::string& piece) {
  finished_ = entry.contains("finished");
  entry["bytes"] = piece.size();
  entry["sum"] = hash_text(piece);
  pending_entries_.append(entry.dump()).push_back('\n');
  pending_pieces_ += piece;
}

void LabelFile::commit() {
  if (pending_entries_.empty()) return;
  if (size_of(path_) != size_) {
    throw Error(path_, " was edited or moved during the run. Choose another --out, or add --overwrite.");
  }
  try {
    journal_.write(pending_entries_);
    journal_.sync();
    file_->write(pending_pieces_);
    file_->sync();
  } catch (const Error&) {
    resume();
    throw;
  }
  journal_size_ += std::exchange(pending_entries_, {}).size();
  size_ += std::exchange(pending_pieces_, {}).size();
}

void LabelFile::finish() {
  commit();
  if (!finished_) append({{"finished", true}}, "");
  commit();
}

}  // namespace swaflow
