#pragma once

#include <optional>

#include <swaflow/core/error.hpp>
#include <swaflow/datasets/remote/object_group.hpp>

namespace swaflow::remote {

/// Someone else has changed an output in its bucket.
class OutputConflict : public Error {
 public:
  using Error::Error;
};

/// The local folder in which an output is written, and from which it is copied to its bucket.
///
/// The bucket always holds the files as they were at one moment, so a writer that survives a kill also survives the
/// loss of its machine. On the same machine, the folder outlives a kill, and what was not yet copied is kept too.
/// For one thread at a time.
class StagingFolder {
 public:
  /// Tells whether a local file has changed.
  struct Stamp {
    std::uint64_t inode = 0, size = 0;
    std::int64_t modified = 0;

    bool operator==(const Stamp&) const = default;
  };
  /// A file that differs from its object.
  struct Change {
    std::string name;
    Stamp stamp;
    /// Keeps its content, if the writer replaces it.
    fs::path link;
    /// Its last bytes. They differ once the writer has done anything but append.
    std::string tail;
  };
  struct Snapshot {
    std::vector<Change> changes{};
    std::vector<std::string> removals{};
  };

  /// Where the writer of this URL writes.
  static fs::path path_for(const std::string& url);

  /// Takes the lock, checks that the bucket can be written, and fetches what it has.
  explicit StagingFolder(const std::string& url);

  /// Valid until the next call.
  Snapshot take_snapshot();
  /// Returns the size of the objects that it has replaced. Does nothing if a file was rewritten since the snapshot.
  std::uint64_t push(const Snapshot& snapshot);
  /// Removes the local files.
  void clear() const;

 private:
  struct Synced {
    std::string etag;
    Stamp stamp;
  };
  using Stamps = std::map<std::string, Stamp>;

  [[nodiscard]] fs::path path_of(const std::string& name) const;
  [[nodiscard]] Stamps scan() const;
  [[nodiscard]] Snapshot differences(const Stamps& files) const;
  void pull(const ObjectGroup::Objects& objects);
  void require_unchanged(const Snapshot& snapshot) const;
  std::optional<Upload> upload(const Change& change);
  void finish_push();
  void abort_unused_uploads() const;
  bool read_state();
  void write_state() const;

  ObjectGroup group_;
  /// Of the cache, and in it the copy of the folder above the output.
  fs::path entry_, folder_;
  File lock_;
  /// By name, the files as they were when they last matched their objects.
  std::map<std::string, Synced> synced_;
  /// A push whose commit has begun.
  std::optional<std::pair<Snapshot, ObjectGroup::Commit>> unfinished_;
};

}  // namespace swaflow::remote
