#include <swaflow/datasets/remote/synced_files.hpp>

#include <sys/stat.h>

#include <iomanip>

#include <swaflow/core/error.hpp>
#include <swaflow/datasets/storage/storage.hpp>

namespace swaflow::remote {
namespace {

constexpr int list_format = 1;

}  // namespace

std::optional<Stamp> stamp_of(const fs::path& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) {
    if (errno == ENOENT) return std::nullopt;
    throw Error(path, ": cannot read: ", std::generic_category().message(errno), ".");
  }
  return Stamp{status.st_ino, static_cast<std::uint64_t>(status.st_size), detail::nanoseconds(status.st_mtim)};
}

std::optional<SyncedFiles> read_synced_files(const fs::path& list) {
  if (!fs::exists(list)) return std::nullopt;
  std::istringstream lines(read_file(list));
  if (int format = 0; !(lines >> format) || format != list_format) return std::nullopt;
  SyncedFiles files;
  std::string name;
  SyncedFile file;
  while (lines >> std::quoted(name) >> std::quoted(file.version) >> file.stamp.inode >> file.stamp.size >>
         file.stamp.modified) {
    files[name] = file;
  }
  return files;
}

void write_synced_files(const fs::path& list, const SyncedFiles& files) {
  std::string text = cat(list_format, "\n");
  for (const auto& [name, file] : files) {
    const Stamp& stamp = file.stamp;
    text += cat(std::quoted(name), " ", std::quoted(file.version), " ", stamp.inode, " ", stamp.size, " ",
                stamp.modified, "\n");
  }
  write_file(list, text);
}

}  // namespace swaflow::remote
