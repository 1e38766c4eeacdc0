#include <swaflow/datasets/layouts/entry_reader.hpp>

#include <sys/stat.h>
#include <unistd.h>

#include <swaflow/core/url.hpp>
#include <swaflow/datasets/codecs/decode.hpp>
#include <swaflow/datasets/layouts/remote_entries.hpp>
#include <swaflow/datasets/storage/storage.hpp>
#include <swaflow/datasets/video/frame_name.hpp>

namespace swaflow {

std::string EntryReader::read(const Catalog::Entry& entry) {
  if (entry.record.status != "ok") throw BadItem(entry.record.status.c_str(), entry.record.error);
  if (split_frame(entry.record.name).time) throw BadItem("unsupported", "A video's frame has no file of its own.");
  try {
    return entry.member.empty() ? read_image_file(entry.file) : members_.read(entry.file, entry.member);
  } catch (const BadItem& bad) {
    if (failed_outside_file({.status = bad.status(), .error = bad.what()})) throw source_lost(entry.file);
    throw;
  }
}

cv::Size image_size(EntryReader& reader, const Catalog::Entry& entry) try {
  return read_header(reader.read(entry), {.page = entry.page}).size;
} catch (const BadItem&) {
  return {};
}

void mark_unreadable(Catalog& catalog) {
  detail::mark_unreadable_urls(catalog);
  for (Catalog::Entry& entry : catalog.entries) {
    if (entry.file.empty() || !entry.member.empty() || entry.record.status != "ok") continue;
    if (is_url(entry.file.native()) || ::access(entry.file.c_str(), R_OK) == 0) continue;
    const int cause = errno;
    mark_unreadable(entry.record, cause);
    // A forbidden file and a dangling link are still in their folder.
    struct stat status{};
    if (::lstat(entry.file.c_str(), &status) != 0 || !(cause == ELOOP || failed_outside_file(entry.record)))
      throw source_lost(entry.file);
  }
}

void mark_unreadable(Record& record, int cause) {
  record.status = "unreadable";
  record.error = std::generic_category().message(cause) + '.';
}

bool failed_outside_file(const Record& record) {
  return record.status == "unreadable" && is_transient_failure(record.status, record.error);
}

}  // namespace swaflow
