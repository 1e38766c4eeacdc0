#pragma once

#include <map>

#include <swaflow/datasets/remote/protocols.hpp>

namespace swaflow::remote {

/// The objects that make up one file or folder of swaflow's in a bucket: NAME, all that is below NAME/, and the side
/// files, such as NAME.journal. They change together, by a commit. Their names are relative to the folder above.
///
/// A commit first uploads all its files without finishing the uploads. It then writes a record of them, finishes them,
/// and removes the record. So whoever finds a record can complete the commit, and otherwise nothing has changed.
/// There is one record at a time, so it is also the lock between machines.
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
  /// `url` is in the folder above.
  [[nodiscard]] std::string name_of(const std::string& url) const { return url.substr(folder_.size()); }
  [[nodiscard]] std::string record_name() const { return name_ + ".commit.partial"; }
  /// With the record of a commit, if one is under way.
  [[nodiscard]] Objects list() const;
  [[nodiscard]] bool holds(const std::string& name) const;

  /// False if another commit is under way.
  [[nodiscard]] bool write_record(const Commit& commit) const;
  [[nodiscard]] Commit read_record() const;
  /// It may be repeated.
  void complete(const Commit& commit) const;
  void remove_record() const;

 private:
  std::string url_, folder_, name_;
};

/// Sends the first `size` bytes of a file as the parts of an upload. False if it has become shorter.
bool upload_parts(Upload& upload, const File& file, std::uint64_t size);

}  // namespace swaflow::remote
