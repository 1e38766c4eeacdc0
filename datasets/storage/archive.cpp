#include <swaflow/datasets/storage/archive.hpp>

#include <archive.h>
#include <archive_entry.h>

#include <algorithm>
#include <clocale>
#include <utility>

#include <swaflow/datasets/storage/parquet_images.hpp>
#include <swaflow/datasets/storage/path_text.hpp>
#include <swaflow/datasets/tables/words.hpp>

namespace swaflow::detail {
namespace {

constexpr std::size_t block_size = 1 << 18;
constexpr std::size_t header_size = 512;
/// A compressed archive up to this size is cheap to decompress twice.
constexpr std::uint64_t largest_read_twice = 64 << 20;

/// libarchive gives names in the thread's locale, and drops those that the locale cannot spell.
int next_header_in_utf8(archive* reader, archive_entry*& entry, Archive::Member& member) {
  static auto* const utf8 = ::newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  auto* const before = ::uselocale(utf8);
  const int result = archive_read_next_header(reader, &entry);
  if (result == ARCHIVE_OK || result == ARCHIVE_WARN) {
    if (const char* name = archive_entry_pathname(entry)) member.name = name;
    if (const char* link = archive_entry_symlink(entry)) member.link = link;
    if (const char* link = archive_entry_hardlink(entry)) member.link = link;
  }
  ::uselocale(before);
  return result;
}

BadItem lost_member() { return BadItem("unreadable", "A member's header is damaged, and that member is lost."); }

}  // namespace

Archive::Archive(const std::string& path) : file_(std::in_place, path), reader_(nullptr, archive_read_free) {
  if (is_parquet(path)) {
    table_ = std::make_unique<ParquetImages>(path);
  } else {
    open();
  }
}

Archive::Archive(Archive& outer, std::string head)
    : outer_(&outer), head_(std::move(head)), reader_(nullptr, archive_read_free) {
  open();
}

Archive::~Archive() = default;

void Archive::open() {
  asked_ = 0;
  reader_.reset(archive_read_new());
  auto* reader = reader_.get();
  for (const auto support :
       {archive_read_support_filter_gzip, archive_read_support_filter_xz, archive_read_support_filter_zstd,
        archive_read_support_filter_bzip2, archive_read_support_filter_lz4, archive_read_support_filter_lzma,
        archive_read_support_filter_lzip, archive_read_support_format_tar, archive_read_support_format_zip}) {
    support(reader);
  }
  // Reads on through tar files that were joined end to end, and keeps "._" members apart from their files.
  archive_read_set_options(reader, "tar:read_concatenated_archives,!mac-ext");
  archive_read_set_callback_data(reader, this);
  archive_read_set_read_callback(reader, [](archive*, void* data, const void** block) -> la_ssize_t {
    auto& self = *static_cast<Archive*>(data);
    const auto count = self.fill();
    *block = self.block_.data();
    return count;
  });
  if (file_ && start_ == 0) {
    archive_read_set_seek_callback(reader, [](archive*, void* data, la_int64_t offset, int from) -> la_int64_t {
      return static_cast<Archive*>(data)->seek(offset, from);
    });
    archive_read_set_skip_callback(reader, [](archive*, void* data, la_int64_t count) -> la_int64_t {
      auto& self = *static_cast<Archive*>(data);
      const auto before = self.position_;
      return self.seek(count, SEEK_CUR) - before;
    });
  }
  const int result = archive_read_open1(reader);
  rethrow_fault();
  if (result < ARCHIVE_WARN) mark_end(false);
}

std::int64_t Archive::fill() noexcept {
  try {
    if (file_) {
      block_.resize(std::exchange(ahead_, std::min(2 * ahead_, block_size)));
      block_.resize(file_->read_at(position_, block_));
      position_ += std::ssize(block_);
    } else {
      block_ = std::exchange(head_, {});
      outer_->read(block_, block_size);
    }
  } catch (const BadItem&) {
    // What came before the damage may still hold whole members.
    if (block_.empty()) return ARCHIVE_FATAL;
  } catch (...) {
    fault_ = std::current_exception();
    return ARCHIVE_FATAL;
  }
  return std::ssize(block_);
}

/// Where members can be skipped, little is read beyond what is asked for, since the next member may not be wanted.
void Archive::read_ahead(std::size_t bytes) {
  if (is_plain_file()) ahead_ = std::max(bytes, header_size);
}

std::int64_t Archive::seek(std::int64_t offset, int from) noexcept {
  const std::int64_t size = file_->status().size;
  if (from != SEEK_CUR) position_ = from == SEEK_END ? size : 0;
  position_ += std::clamp(offset, std::min(-position_, size - position_), size - position_);
  return position_;
}

void Archive::rethrow_fault() const {
  if (fault_) std::rethrow_exception(fault_);
}

BadItem Archive::failure() const {
  const char* said = archive_error_string(reader_.get());
  const std::string_view message = trimmed(said != nullptr ? said : "no cause given");
  const auto says = [lower = lowered(message)](const char* word) { return lower.find(word) != std::string::npos; };
  if (says("unsupported"))
    return BadItem("unsupported", message, ". Repack the archive as tar, or as zip with Deflate.");
  // -5 is zlib's code for input that ran out.
  return BadItem(says("truncated") || says("(-5)") ? "truncated" : "unreadable", "Damaged in its archive: ", message,
                 ".");
}

/// The wording does not depend on which members were read, so that a resumed run says what an unbroken one does.
void Archive::mark_end(bool whole) {
  ended_ = true;
  if (whole) return;
  damage_ = recognised() ? BadItem("truncated", "The archive ends early or is damaged; any later members are lost.")
                         : BadItem("unreadable",
                                   "This is not a tar or zip archive, or its start is damaged. A split zip and zstd "
                                   "--long are not supported: repack those.");
}

/// Moves `start_` there. If there is none, the archive has ended: whole, if its closing record came by.
bool Archive::find_next_zip_header() {
  constexpr std::string_view header = "PK\3\4", closing = "PK\5\6";
  position_ = start_ + archive_filter_bytes(reader_.get(), -1) + (member_failed_ ? 0 : 1);
  position_ = std::max(position_, start_ + 1);
  bool closed = false;
  for (; fill() > std::ssize(header); position_ -= std::ssize(header)) {
    closed |= block_.find(closing) != std::string::npos;
    if (const auto at = block_.find(header); at != std::string::npos) {
      position_ -= std::int64_t(block_.size() - at);
      start_ = position_;
      return true;
    }
  }
  rethrow_fault();
  mark_end(closed);
  return false;
}

bool Archive::is_zip() const {
  return (archive_format(reader_.get()) & ARCHIVE_FORMAT_BASE_MASK) == ARCHIVE_FORMAT_ZIP;
}

bool Archive::is_plain_file() const { return file_ && archive_filter_count(reader_.get()) == 1; }

/// A zip reader that has failed in a member goes on differently from one that skipped it. The parts of a job read
/// different members and must list the same, so a new reader skips to here. The limit keeps the time linear.
void Archive::forget_failed_read() {
  constexpr int most_replays = 100;
  if (!member_failed_ || !skippable_ || !is_zip() || replays_ == most_replays) return;
  ++replays_;
  member_failed_ = false;
  const std::uint64_t asked = asked_;
  position_ = start_;
  for (open(); asked_ < asked; ++asked_) {
    archive_entry* entry = nullptr;
    Member skipped;
    read_ahead(header_size);
    next_header_in_utf8(reader_.get(), entry, skipped);
    rethrow_fault();
  }
}

/// libarchive gives up on a zip at its first bad header. The others stand alone, so a new reader takes them up.
void Archive::recover_or_end(int result) {
  auto* reader = reader_.get();
  const int format = archive_format(reader) & ARCHIVE_FORMAT_BASE_MASK;
  if (is_zip() && is_plain_file() && (result == ARCHIVE_FATAL || start_ > 0)) {
    if (result == ARCHIVE_FATAL && !member_failed_) damage_ = lost_member();
    if (find_next_zip_header()) open();
    return;
  }
  const bool lacks_end_mark =
      format == ARCHIVE_FORMAT_TAR && archive_filter_bytes(reader, 0) == archive_read_header_position(reader);
  mark_end(result == ARCHIVE_EOF && !lacks_end_mark);
}

void Archive::find_repeated_members(const std::string& path) {
  if (table_ || (!is_plain_file() && file_->status().size > largest_read_twice)) return;
  Archive headers(path);
  while (const auto member = headers.next_header()) ++name_counts_[hash_text(member->name)];
  std::erase_if(name_counts_, [](const auto& name) { return name.second == 1; });
  counted_ = true;
}

std::optional<Archive::Member> Archive::next() {
  if (table_) {
    const std::optional<std::string> name = table_->next();
    if (!name) return {};
    return Member{.name = *name, .modified = file_->status().modified, .is_image = true};
  }
  std::optional<Member> member = next_header();
  if (!member) return member;
  const std::uint64_t name = hash_text(member->name);
  if (counted_) {
    const auto left = name_counts_.find(name);
    if (left != name_counts_.end()) member->repeated = --left->second > 0;
    return member;
  }
  member->repeated = ++name_counts_[name] > 1;
  if (member->repeated && !damage_) {
    damage_ = BadItem("unsupported", "The archive has newer copies of some members, and only the first were read. ",
                      "Unpack it, or decompress it to a plain tar.");
  }
  return member;
}

std::optional<Archive::Member> Archive::next_header() {
  if (!ended_) forget_failed_read();
  while (!ended_) {
    archive_entry* entry = nullptr;
    Member member{.name = "unnamed-" + std::to_string(headers_)};
    read_ahead(header_size);
    const int result = next_header_in_utf8(reader_.get(), entry, member);
    ++asked_;
    rethrow_fault();
    if (result == ARCHIVE_EOF || result == ARCHIVE_FATAL) {
      recover_or_end(result);
    } else if (result == ARCHIVE_RETRY || result == ARCHIVE_FAILED) {
      damage_ = lost_member();
    } else {
      ++headers_;
      // tar stores a file that it was given twice as a link to itself.
      if (archive_entry_filetype(entry) == AE_IFDIR || member.link == member.name) continue;
      while (member.name.starts_with("./")) member.name.erase(0, 2);
      if (archive_entry_size_is_set(entry) != 0) member.size = archive_entry_size(entry);
      member.modified = nanoseconds({archive_entry_mtime(entry), archive_entry_mtime_nsec(entry)});
      member.encrypted = archive_entry_is_encrypted(entry) != 0;
      member.local_time = is_zip();
      member.skippable = !is_zip() || (is_plain_file() && member.size);
      if (is_plain_file() && !is_zip() && archive_entry_sparse_count(entry) == 0)
        member.offset = archive_filter_bytes(reader_.get(), 0);
      skippable_ = member.skippable;
      member_failed_ = false;
      return member;
    }
  }
  return {};
}

void Archive::read(std::string& bytes, std::uint64_t limit) {
  if (table_) return table_->read(bytes, limit);
  for (la_ssize_t count = 1; count > 0 && bytes.size() < limit;) {
    const auto done = bytes.size();
    const auto room = bytes.capacity() > std::max(done, std::size_t{64}) ? bytes.capacity() - done : block_size;
    bytes.resize(done + std::min({limit - done, room, block_size}));
    read_ahead(bytes.size() - done);
    count = archive_read_data(reader_.get(), &bytes[done], bytes.size() - done);
    bytes.resize(done + std::max<la_ssize_t>(count, 0));
    rethrow_fault();
    if (count >= 0) continue;
    // A method that libarchive lacks leaves the member untouched.
    member_failed_ |= count == ARCHIVE_FATAL || failure().status() != "unsupported";
    throw failure();
  }
}

}  // namespace swaflow::detail
