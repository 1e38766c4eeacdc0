#include <swaflow/core/url.hpp>
#include <swaflow/datasets/remote/remote_file.hpp>
#include <swaflow/datasets/storage/storage.hpp>
#include <swaflow/datasets/storage/walker.hpp>

namespace swaflow {
namespace {

using namespace detail;
using Entry = Walker::Entry;

/// Enough for most photos, and little to waste on a file that is over the limit.
constexpr std::uint64_t first_request_bytes = 4 << 20;

void describe(Entry& entry, const FileStatus& status) {
  entry.size = status.size;
  entry.modified = status.modified;
}

std::string read_url(Entry& entry, std::uint64_t max_bytes) {
  remote::RemoteFile file(entry.name, std::clamp<std::uint64_t>(max_bytes, 1, first_request_bytes), max_bytes);
  describe(entry, file.status());
  if (*entry.size > max_bytes) throw too_large(max_bytes);
  return std::move(file).read();
}

std::string read_whole(Entry& entry, std::uint64_t max_bytes) {
  if (is_url(entry.name)) return read_url(entry, max_bytes);
  InputFile file(entry.name);
  describe(entry, file.status());
  if (*entry.size > max_bytes) throw too_large(max_bytes);
  // Even an empty file is read, since a failing drive may give any size.
  std::string bytes(std::max<std::uint64_t>(*entry.size, 1), 0);
  bytes.resize(file.read_at(0, bytes));
  return bytes;
}

}  // namespace

void Entry::require_source(const BadItem& fault) const {
  if (!is_transient_failure(fault.status(), fault.what())) return;
  if (seen) require_folder_of(name);
  if (watch) watch->require_source_of(name);
}

std::string read_entry(Entry& entry, std::uint64_t max_bytes) {
  if (entry.kind == Entry::Kind::failure) throw BadItem(entry.status.c_str(), entry.error);
  if (entry.kind == Entry::Kind::member) return std::move(entry.bytes);
  try {
    std::string bytes = read_whole(entry, max_bytes);
    if (entry.watch) entry.watch->add_success(entry.name);
    return bytes;
  } catch (const BadItem& fault) {
    entry.require_source(fault);
    throw;
  }
}

std::string read_image_file(const fs::path& path, std::uint64_t max_bytes) {
  Entry entry{.name = path};
  return read_entry(entry, max_bytes);
}

bool stat_entry(Entry& entry) try {
  if (entry.kind == Entry::Kind::file) describe(entry, status_of(entry.name));
  return true;
} catch (const BadItem& fault) {
  entry.require_source(fault);
  return false;
}

const std::string& MemberReader::read(const fs::path& archive, const std::string& member) {
  *wanted_ = archive.native() + '/' + member;
  if (found_.name != *wanted_ && !(walker_ && archive == archive_ && find())) {
    archive_ = archive;
    const auto elsewhere = [wanted = wanted_](const std::string& name) {
      return name != *wanted && !wanted->starts_with(name + '/');
    };
    walker_.emplace(std::vector{archive.native()},
                    WalkOptions{.max_bytes = max_bytes_, .skip = elsewhere, .skip_copies = false});
    if (!find()) throw BadItem("unreadable", "The archive has no such member.");
  }
  if (found_.kind == Entry::Kind::failure) throw BadItem(found_.status.c_str(), found_.error);
  return found_.bytes;
}

bool MemberReader::find() {
  while (auto entry = walker_->next()) {
    if (is_transient_failure(entry->status, entry->error)) throw source_lost(archive_);
    if (entry->name != *wanted_) continue;
    found_ = std::move(*entry);
    return true;
  }
  return false;
}

}  // namespace swaflow
