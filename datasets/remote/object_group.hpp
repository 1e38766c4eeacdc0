#pragma once

#include <map>

#include <swaflow/datasets/remote/protocols.hpp>

namespace swaflow::remote {

/// The objects that make up one file or folder of swaflow's in a bucket: NAME, all that is below NAME/, and the side
/// files, such as NAME.journal. They change together, by a commit. Their names are relative to the folder above.
///
/// A commit first uploads all its files without finishing the uploads. It then writes a record of them, finishes them,
/// and removes the record. So whoever finds a record can complete the commit, and otherwise nothing has changed.
class ObjectGroup {
 public:
  struct Commit {
    std::vector<Upload> uploads{};
    /// URLs.
    std::vector<std::string> removals{};
  };
  using Objects = std::map<std::string, ObjectInfo>;

  explicit ObjectGroup(std::string url);

  /// Without a '/' at its end.
  [[nodiscard]] const std::string& url() const { return url_; }
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] std::string url_of(const std::string& name) const { return folder_ + name; }
  [[nodiscard]] std::string record_name() const { return name_ + ".commit.partial"; }
  /// With the record of a commit, if one is under way.
  [[nodiscard]] Objects list() const;
  [[nodiscard]] bool holds(const std::string& name) const;

  void commit(const Commit& commit) const;
  /// Completes the commit that has left its record.
  void recover() const;

 private:
  void complete(const Commit& commit) const;

  std::string url_, folder_, name_;
};

/// Sends the first `size` bytes of a file as the parts of an upload. False if it has become shorter.
bool upload_parts(Upload& upload, const File& file, std::uint64_t size);
/// Frees what an upload has stored, if it has not ended and the user may.
void abort_upload(const Upload& upload);

}  // namespace swaflow::remote
