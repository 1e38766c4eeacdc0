#pragma once

#include <optional>

#include <swaflow/core/error.hpp>
#include <swaflow/datasets/remote/object_group.hpp>
#include <swaflow/datasets/remote/synced_files.hpp>
#include <swaflow/datasets/remote/upload_log.hpp>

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

  /// Takes the lock, checks that the bucket can be written, and fetches what it has. Those of the run's `outputs` that
  /// lie inside this one are left to their own folders.
  StagingFolder(const std::string& url, const std::vector<std::string>& outputs);

  /// Valid until the next call.
  Snapshot take_snapshot();
  /// Returns the size of the objects that it has replaced. Does nothing if a file was rewritten since the snapshot.
  std::uint64_t push(const Snapshot& snapshot);
  /// Removes the local files.
  void clear() const;

 private:
  using Stamps = std::map<std::string, Stamp>;
  /// A commit whose files have been sent.
  struct Push {
    ObjectGroup::Commit commit;
    SyncedFiles files;
    /// With its record in place, nobody had changed the objects.
    bool is_checked = false;
  };

  [[nodiscard]] fs::path path_of(const std::string& name) const;
  /// The objects that have local files, and the record.
  [[nodiscard]] ObjectGroup::Objects list() const;
  [[nodiscard]] Stamps scan() const;

  void recover();
  [[nodiscard]] bool agrees_with(const ObjectGroup::Objects& objects) const;
  void discard_differences(const ObjectGroup::Objects& objects);
  void fetch_missing(const ObjectGroup::Objects& objects);

  [[nodiscard]] Snapshot differences(const Stamps& files) const;
  [[nodiscard]] std::optional<Upload> upload(const Change& change) const;
  [[nodiscard]] bool is_unchanged(const Push& push) const;
  [[nodiscard]] OutputConflict give_up() const;
  void finish_push();
  bool mark_as_synced(const Push& push);

  ObjectGroup group_;
  std::vector<ObjectGroup> inner_groups_;
  /// Of the cache, and in it the copy of the folder above the output.
  fs::path entry_, folder_;
  File lock_;
  UploadLog uploads_;
  SyncedFiles synced_;
  std::optional<Push> unfinished_;
};

}  // namespace swaflow::remote
