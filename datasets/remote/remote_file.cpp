#include <swaflow/datasets/remote/remote_file.hpp>

#include <algorithm>
#include <utility>

#include <swaflow/core/stop_scope.hpp>
#include <swaflow/core/url.hpp>
#include <swaflow/datasets/remote/listing.hpp>
#include <swaflow/datasets/remote/requests.hpp>
#include <swaflow/datasets/storage/path_text.hpp>

namespace swaflow::remote {
namespace {

constexpr std::uint64_t largest_block = 8 << 20;
/// Fetching this much takes about as long as another request would, so a reader that skips less is reading on.
constexpr std::uint64_t largest_gap = 1 << 20;
constexpr int block_growth = 4;
constexpr std::uint64_t nanoseconds_a_second = 1'000'000'000;

/// It makes its own retries, so it throws BadItem or Error in place of std::system_error.
class RemoteStorage : public Storage {
 public:
  [[nodiscard]] FileStatus stat(const std::string& url) const override {
    if (!is_bucket_url(url)) return RemoteFile(url, 1).status();
    const bool is_bucket = as_folder(url) == cat(origin_of(url), "/");
    if (is_bucket || url.ends_with('/')) {
      if (!has_keys_below(url) && !is_bucket) throw missing_object();
      return folder_status(url);
    }
    try {
      const FileStatus status = RemoteFile(url, 1).status();
      return status.size == 0 && marks_folder(url) ? folder_status(url) : status;
    } catch (const BadItem&) {
      // Whoever may use only what is below a prefix is forbidden the prefix's own name.
      if (!has_keys_below(url)) throw;
      return folder_status(url);
    }
  }

  void list(const std::string& folder, const Visitor& visit) const override { list_folder(folder, as_visitor(visit)); }

  [[nodiscard]] std::unique_ptr<Object> open(const std::string& url) const override {
    return std::make_unique<RemoteFile>(url);
  }

 private:
  static bool has_keys_below(const std::string& url) {
    const ListPage page = list_page({.prefix = as_folder(url), .recursive = true, .limit = 1});
    return !page.objects.empty() || !page.next.empty();
  }

  /// Some programs mark a folder with an empty object of its name, without the '/'.
  static bool marks_folder(const std::string& url) try { return has_keys_below(url); } catch (const BadItem&) {
    return false;
  }
};

}  // namespace

RemoteFile::RemoteFile(const std::string& url, std::uint64_t first_bytes, std::uint64_t max_size)
    : block_(get_range(url, 0, first_bytes, max_size)) {}

FileStatus RemoteFile::status() const { return status_of(info()); }

void RemoteFile::fetch(std::uint64_t offset, std::uint64_t count) {
  if (StopScope::token().stop_requested()) throw WaitStopped();
  RangeReply next;
  try {
    next = get_range(info().url, offset, std::min(count, info().size - offset));
  } catch (const BadItem& fault) {
    throw Error(info().url, ": cannot read on: ", fault.what(), " Run the same command again.");
  }
  if (next.object != info() || (next.bytes.empty() && !next.whole)) {
    throw Error(info().url, " changed while it was being read. Run the same command again.");
  }
  block_ = std::move(next);
  start_ = offset;
}

std::size_t RemoteFile::read_at(std::uint64_t offset, std::span<char> out) {
  if (offset >= info().size) return 0;
  const std::uint64_t end = start_ + block_.bytes.size();
  if (!block_.whole && (offset < start_ || offset >= end)) {
    const bool reads_on = offset >= end && offset - end <= largest_gap;
    ahead_ = reads_on ? std::min(ahead_ * block_growth, largest_block) : smallest_block;
    fetch(offset, std::clamp<std::uint64_t>(out.size(), ahead_, largest_block));
  }
  if (!block_.whole) return block_.bytes.copy(out.data(), out.size(), offset - start_);
  out = out.first(std::min<std::uint64_t>(out.size(), info().size - offset));
  block_.whole->read_at(offset, std::as_writable_bytes(out));
  return out.size();
}

std::string RemoteFile::read() && {
  if (start_ == 0 && block_.bytes.size() == info().size) return std::move(block_.bytes);
  std::string bytes(info().size, 0);
  for (std::size_t done = 0; done < bytes.size();) done += read_at(done, std::span(bytes).subspan(done));
  return bytes;
}

void RemoteFile::copy_to(const File& file) {
  std::string block(std::min(info().size, largest_block), 0);
  for (std::uint64_t done = 0; done < info().size;) {
    const std::size_t count = read_at(done, block);
    file.write(std::string_view(block).substr(0, count));
    done += count;
  }
}

FileStatus status_of(const ObjectInfo& object) {
  // A server tells whole seconds. The ETag fills the rest, so that a change within one second shows.
  const std::uint64_t time = object.modified * nanoseconds_a_second + hash_text(object.etag) % nanoseconds_a_second;
  return {.size = object.size, .modified = static_cast<std::int64_t>(time), .identity = {0, hash_text(object.url)}};
}

ObjectInfo download(const std::string& url, const fs::path& target) {
  RemoteFile file(url, largest_block);
  AtomicFile out(target);
  file.copy_to(out.file());
  out.commit();
  return file.info();
}

const Storage& storage() {
  static const RemoteStorage remote;
  return remote;
}

}  // namespace swaflow::remote
