#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <system_error>

#include <swaflow/core/url.hpp>
#include <swaflow/datasets/remote/remote_file.hpp>
#include <swaflow/datasets/storage/storage.hpp>

namespace swaflow {
namespace {

void require(bool succeeded) {
  if (!succeeded) throw std::system_error(errno, std::generic_category());
}

FileStatus converted(const struct stat& status) {
  using enum FileStatus::Type;
  const FileStatus::Type unless_file = S_ISDIR(status.st_mode) ? folder : other;
  return {.type = S_ISREG(status.st_mode) ? file : unless_file,
          .size = static_cast<std::uint64_t>(status.st_size),
          .modified = detail::nanoseconds(status.st_mtim),
          .identity = {status.st_dev, status.st_ino}};
}

class LocalFile : public Storage::Object {
 public:
  // Without O_NONBLOCK, opening a named pipe waits for a writer.
  explicit LocalFile(const std::string& path) : descriptor_(::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)) {
    require(descriptor_ >= 0);
  }
  LocalFile(const LocalFile&) = delete;
  LocalFile& operator=(const LocalFile&) = delete;
  ~LocalFile() override { ::close(descriptor_); }

  [[nodiscard]] FileStatus status() const override {
    struct stat status{};
    require(::fstat(descriptor_, &status) == 0);
    return converted(status);
  }

  std::size_t read_at(std::uint64_t offset, std::span<char> out) override {
    const ssize_t count = ::pread(descriptor_, out.data(), out.size(), off_t(offset));
    require(count >= 0);
    return count;
  }

 private:
  int descriptor_;
};

class LocalStorage : public Storage {
 public:
  [[nodiscard]] FileStatus stat(const std::string& path) const override {
    struct stat status{};
    require(::stat(path.c_str(), &status) == 0);
    return converted(status);
  }

  void list(const std::string& folder, const Visitor& visit) const override {
    const std::unique_ptr<DIR, int (*)(DIR*)> stream(::opendir(folder.c_str()), ::closedir);
    require(stream != nullptr);
    while (true) {
      errno = 0;
      const dirent* item = ::readdir(stream.get());
      if (item == nullptr) return require(errno == 0);
      const std::string_view name = item->d_name;
      if (name != "." && name != ".." && !visit(name, item->d_type)) return;
    }
  }

  [[nodiscard]] std::unique_ptr<Object> open(const std::string& path) const override {
    return std::make_unique<LocalFile>(path);
  }
};

}  // namespace

const Storage& storage_for(std::string_view path) {
  static const LocalStorage local;
  return is_url(path) ? remote::storage() : local;
}

}  // namespace swaflow
