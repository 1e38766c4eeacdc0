#include <swaflow/core/files.hpp>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <utility>

#include <swaflow/core/error.hpp>
#include <swaflow/core/url.hpp>

namespace swaflow {
namespace {

/// Runs a system call again after a signal, and turns its failure into an Error.
template <class Call>
auto checked(const fs::path& path, const char* action, Call call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  if (result >= 0) return result;
  const int cause = errno;
  const bool full = cause == ENOSPC || cause == EDQUOT || cause == EFBIG;
  throw Error(path, ": cannot ", action, ": ", std::generic_category().message(cause), ".",
              full ? " Make room and run the same command again." : "");
}

/// Otherwise "s3://bucket/a" would be a file in a folder named "s3:".
fs::path require_local(const fs::path& path) {
  if (is_url(path.native())) throw Error(without_secrets(path), ": only a local path can be used here.");
  return path;
}

bool is_still_at_its_path(const File& file) {
  struct stat opened{};
  struct stat named{};
  checked(file.path(), "read", [&] { return ::fstat(file.descriptor(), &opened); });
  checked(file.path(), "read", [&] { return ::stat(file.path().c_str(), &named) == 0 || errno == ENOENT ? 0 : -1; });
  return named.st_ino == opened.st_ino;
}

/// The name is the same for each writer, so that a killed one leaves nothing that the next does not clear away.
File open_draft(const fs::path& target) {
  make_folders(target.parent_path());
  while (true) {
    File draft(target.parent_path() / cat(".", target.filename(), ".partial"), O_RDWR | O_CREAT);
    draft.lock();
    // Another writer may have committed this very file between the open and the lock.
    if (!is_still_at_its_path(draft)) continue;
    draft.truncate(0);
    return draft;
  }
}

}  // namespace

File::File(fs::path path, int flags)
    : path_(std::move(path)),
      descriptor_(
          checked(path_, "open", [&] { return ::open(require_local(path_).c_str(), flags | O_CLOEXEC, 0666); })) {}

File::File(File&& other) noexcept : path_(std::move(other.path_)), descriptor_(std::exchange(other.descriptor_, -1)) {}

File& File::operator=(File&& other) noexcept {
  std::swap(path_, other.path_);
  std::swap(descriptor_, other.descriptor_);
  return *this;
}

File::~File() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

std::uint64_t File::size() const {
  struct stat status{};
  checked(path_, "read", [&] { return ::fstat(descriptor_, &status); });
  return status.st_size;
}

void File::read_at(std::uint64_t offset, std::span<std::byte> bytes) const {
  while (!bytes.empty()) {
    const auto count =
        checked(path_, "read", [&] { return ::pread(descriptor_, bytes.data(), bytes.size(), off_t(offset)); });
    if (count == 0) throw Error(path_, ": the file is cut short. Copy or make it again.");
    bytes = bytes.subspan(count);
    offset += count;
  }
}

void File::write(std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    bytes = bytes.subspan(checked(path_, "write", [&] { return ::write(descriptor_, bytes.data(), bytes.size()); }));
  }
}

void File::truncate(std::uint64_t size) const {
  checked(path_, "write", [&] { return ::ftruncate(descriptor_, off_t(size)); });
}

void File::sync() const {
  checked(path_, "write", [&] { return ::fsync(descriptor_); });
}

bool File::try_lock() const {
  // SMB forbids other descriptors any use of a locked range, so the range lies far past the content.
  constexpr off_t past_any_content = off_t{1} << 62;
  struct flock range{.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = past_any_content, .l_len = 1};
  if (::fcntl(descriptor_, F_OFD_SETLK, &range) == 0) return true;
  // Some cluster file systems have no locks at all, which is no reason to refuse them.
  return errno != EAGAIN && errno != EACCES;
}

void File::lock() const {
  if (!try_lock()) throw Error(path_, ": another run is writing here. Wait for it, or choose another output.");
}

AtomicFile::AtomicFile(fs::path target) : target_(std::move(target)), draft_(open_draft(target_)) {}

AtomicFile::~AtomicFile() {
  if (!committed_) ::unlink(draft_.path().c_str());
}

void AtomicFile::commit() {
  draft_.sync();
  checked(target_, "replace", [&] { return ::rename(draft_.path().c_str(), target_.c_str()); });
  committed_ = true;
  // Not every file system can sync a folder.
  ::fsync(File(fs::absolute(target_).parent_path(), O_RDONLY).descriptor());
}

std::string read_file(const fs::path& path) {
  const File file(path, O_RDONLY);
  std::string text;
  text.reserve(file.size());
  std::array<char, 1 << 16> block{};
  const auto read = [&] { return ::read(file.descriptor(), block.data(), block.size()); };
  while (const auto count = checked(path, "read", read)) text.append(block.data(), count);
  return text;
}

void write_file(const fs::path& path, std::string_view text) {
  AtomicFile out(path);
  out.file().write(text);
  out.commit();
}

void write_standard_output(std::string_view text) {
  while (!text.empty()) {
    text.remove_prefix(
        checked("standard output", "write", [&] { return ::write(STDOUT_FILENO, text.data(), text.size()); }));
  }
}

fs::path set_aside(const fs::path& path) {
  for (int number = 1;; ++number) {
    fs::path kept = path.parent_path() / cat(path.stem(), ".kept-", number, path.extension());
    if (fs::exists(kept)) continue;
    checked(path, "rename", [&] { return ::rename(path.c_str(), kept.c_str()); });
    return kept;
  }
}

void make_folders(const fs::path& folder) {
  std::error_code failure;
  if (!folder.empty()) fs::create_directories(require_local(folder), failure);
  if (failure) throw Error(folder, ": cannot make this folder: ", failure.message(), ".");
}

File lock_folder(const fs::path& folder) {
  make_folders(folder);
  // A lock on the folder itself would not reach other machines on NFS.
  File file(folder / folder_lock_name, O_RDWR | O_CREAT);
  file.lock();
  return file;
}

}  // namespace swaflow
