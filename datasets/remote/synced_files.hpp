#pragma once

#include <map>
#include <optional>

#include <swaflow/core/files.hpp>

namespace swaflow::remote {

/// Tells whether a local file has changed.
struct Stamp {
  std::uint64_t inode = 0, size = 0;
  std::int64_t modified = 0;

  bool operator==(const Stamp&) const = default;
};

/// Nothing if there is no such file.
std::optional<Stamp> stamp_of(const fs::path& path);

/// A local file as it was when its content went to a bucket, or came from it.
struct SyncedFile {
  /// Its object's ETag, or the id of an upload that is not finished yet.
  std::string version;
  Stamp stamp;
};
/// By name.
using SyncedFiles = std::map<std::string, SyncedFile>;

/// Nothing if the list is missing, or of another format.
std::optional<SyncedFiles> read_synced_files(const fs::path& list);
void write_synced_files(const fs::path& list, const SyncedFiles& files);

}  // namespace swaflow::remote
