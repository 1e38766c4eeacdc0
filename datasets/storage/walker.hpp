#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <swaflow/core/files.hpp>
#include <swaflow/datasets/storage/source_watch.hpp>

namespace swaflow {

inline constexpr std::uint64_t default_max_bytes = 512 << 20;

/// An image, a shard or a failure that a Walker has found.
struct WalkEntry {
  /// An `archive` is given only with `WalkOptions::wants_archive`.
  enum class Kind { file, member, shard, failure, archive };

  Kind kind = Kind::file;
  /// As typed, which for a file or a shard is its path; "archive.tar/member.jpg" for a member.
  std::string name{};
  /// Known for a member at once, and for a file after `read_entry` or `stat_entry`. The time is in nanoseconds.
  std::optional<std::uint64_t> size{};
  std::optional<std::int64_t> modified{};
  /// The time may differ from one time zone to another, as in a zip.
  bool local_time = false;
  /// Of a member.
  std::string bytes{};
  /// Of a failure, as in BadItem.
  std::string status{};
  std::string error{};
  /// It is known to have existed, which a line of a list is not.
  bool seen = true;
  std::shared_ptr<SourceWatch> watch{};
  /// For a member, or a failure in reading an archive: the path of the archive file.
  std::string archive{};
  /// Of a file or a member.
  bool is_video = false;

  /// Throws `source_lost` if that explains the fault.
  void require_source(const BadItem& fault) const;
};

/// How much of the archives that come later a Walker reads on other threads, while it gives an earlier one's members.
struct ArchiveReadAhead {
  /// How many at once. Above 0, `skip`, `wants_member` and `counts` are called from several threads.
  int archives = 0;
  /// For all of them together. A larger archive waits for its turn.
  std::uint64_t bytes = 0;
};

struct WalkOptions {
  /// A file with more inputs, one a line, walked after the others. "-" is standard input.
  fs::path list{};
  /// A larger archive member is `too_large`.
  std::uint64_t max_bytes = default_max_bytes;
  /// Files and folders that are never taken, however their paths are spelled: the output and what lies beside it.
  std::vector<fs::path> exclude{};
  /// Shell patterns for more of those, as `matches_any` takes them. They are counted as "excluded".
  std::vector<std::string> exclude_patterns{};
  /// Asked with the name of each file, archive and member before its bytes are read. True skips it.
  std::function<bool(const std::string& name)> skip{};
  /// Leave out bins, snapshots and thumbnails, unless they are named as inputs.
  bool skip_copies = true;
  /// False lists archive members without their bytes, for a dry run.
  bool read_members = true;
  /// The same for one member.
  std::function<bool(const WalkEntry& member)> wants_member{};
  /// Asked with the name of each file that is not an image. False leaves it out of `skipped`.
  std::function<bool(const std::string& name)> counts{};
  /// With this, each archive file is an entry of its own. It is opened, and its members follow, only if this says true.
  /// `counts` is then not asked about members.
  std::function<bool(const std::string& path)> wants_archive{};
  ArchiveReadAhead read_ahead{};
};

/// Finds the images in files, folders and archives, one at a time and always in the same order: inputs as given,
/// folders sorted bytewise, members as stored. A path that is named twice is given once. Nothing is extracted.
///
///     Walker walker({"photos", "more.tar.gz"});
///     while (auto entry = walker.next()) use(entry->name, decode(read_entry(*entry)).pixels);
class Walker {
 public:
  using Entry = WalkEntry;

  /// An input that does not exist is an Error at once; a path in the list that does not is an `unreadable` file.
  explicit Walker(std::vector<std::string> inputs, WalkOptions options = {});
  Walker(Walker&&) noexcept;
  Walker& operator=(Walker&&) noexcept;
  ~Walker();

  /// Throws Error if storage keeps failing, or a source goes away.
  std::optional<Entry> next();
  /// How many files and folders were skipped so far, by kind: "system", "bin", "repeated", ".xmp" and so on.
  [[nodiscard]] const std::map<std::string, std::uint64_t>& skipped() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// The bytes of a file or a member (which are moved out). Safe from any thread.
/// Throws BadItem for a failure entry or a bad file, but a plain Error if storage keeps failing or the source is gone.
std::string read_entry(Walker::Entry& entry, std::uint64_t max_bytes = default_max_bytes);
/// The same for a path that is known to have existed.
std::string read_image_file(const fs::path& path, std::uint64_t max_bytes = default_max_bytes);
/// Fills in a file's size and time without reading it. False if it cannot be reached. Throws Error as above.
bool stat_entry(Walker::Entry& entry);

/// Reads archive members by name. Asked in their archive's order, as a Catalog lists them, it reads the archive once;
/// going back starts it again. For one thread at a time.
///
///     MemberReader members;
///     const Image image = decode(members.read(entry.file, entry.member));
class MemberReader {
 public:
  explicit MemberReader(std::uint64_t max_bytes = default_max_bytes) : max_bytes_(max_bytes) {}

  /// Valid until the next call. Throws as `read_entry` does.
  const std::string& read(const fs::path& archive, const std::string& member);

 private:
  bool find();

  std::uint64_t max_bytes_;
  fs::path archive_;
  std::optional<Walker> walker_;
  std::shared_ptr<std::string> wanted_ = std::make_shared<std::string>();
  Walker::Entry found_;
};

}  // namespace swaflow
