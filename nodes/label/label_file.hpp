#pragma once

#include <functional>
#include <optional>

#include <swaflow/core/settings.hpp>
#include <swaflow/nodes/report/page.hpp>

namespace swaflow {

/// A file that grows by pieces, and that a later run can continue whatever ended this one.
///
/// Beside it lies NAME.journal, in JSON lines: the first says how the file is made, and each of the others stands for
/// one piece, with its length and checksum. A line is on the disk before its piece is. So a file that is shorter than
/// its journal was cut off, and one that differs in any other way was edited.
class LabelFile {
 public:
  using Visit = std::function<void(const Json& entry)>;

  /// Takes the lock.
  explicit LabelFile(fs::path path);

  [[nodiscard]] const fs::path& path() const { return path_; }
  [[nodiscard]] fs::path beside(const char* suffix) const { return fs::path(path_) += suffix; }
  /// It holds more than a header, or did when it was finished.
  [[nodiscard]] bool has_content() const;
  /// What `start` was given. Nothing if the journal does not say.
  [[nodiscard]] std::optional<Json> origin() const;
  /// Visits the entries whose pieces are whole. False if the file was edited.
  bool replay(const Visit& visit);

  /// Empties the file.
  void start(const Json& origin, const std::string& header);
  /// After a replay that succeeded: drops whatever was cut off.
  void resume();
  void append(Json entry, const std::string& piece);
  /// Makes what has been appended durable.
  void commit();
  /// From here on a shorter file, too, counts as edited.
  void finish();

 private:
  fs::path path_;
  File journal_;
  std::optional<File> file_;
  /// On the disk, and in step with each other.
  std::uint64_t journal_size_ = 0, size_ = 0;
  std::string pending_entries_, pending_pieces_;
  bool finished_ = false;
};

}  // namespace swaflow
