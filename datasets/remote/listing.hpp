#pragma once

#include <map>
#include <optional>
#include <unordered_map>

#include <swaflow/datasets/remote/protocols.hpp>
#include <swaflow/datasets/storage/storage.hpp>

// A bucket's keys as folders and files.
namespace swaflow::remote {

/// With a '/' at its end.
std::string as_folder(std::string url);
FileStatus folder_status(const std::string& url);

/// False ends the listing. The folder between the slashes of "a//b" is called "/".
using StatusVisitor = std::function<bool(std::string_view name, const FileStatus& status)>;
/// `visit` must outlive the result.
StatusVisitor as_visitor(const Storage::Visitor& visit);

void list_folder(const std::string& folder, const StatusVisitor& visit);

/// Lists many folders with few requests, since one page of keys holds those of many small folders.
/// What it has read ahead grows stale, so use it for one walk. For one thread at a time.
class FolderLister {
 public:
  /// It may list anything below `root`, which is `folder` or holds it.
  void list(const std::string& folder, const std::string& root, const StatusVisitor& visit);

 private:
  void read_ahead(const std::string& folder, const std::string& root);
  [[nodiscard]] bool covers(const std::string& folder) const;

  /// Its page has the first keys that it asks for.
  ListRequest request_;
  ListPage page_;
};

/// Tells the status of many URLs from one listing of each of their folders. For one thread at a time.
class StatusCache {
 public:
  /// Nothing if there is no such object or folder, or it is forbidden.
  std::optional<FileStatus> find(const std::string& url);

 private:
  using Folder = std::unordered_map<std::string, FileStatus>;

  /// Nothing for a folder that may not be listed.
  std::optional<Folder> read(const std::string& folder);

  FolderLister lister_;
  std::string last_listed_;
  std::map<std::string, std::optional<Folder>> folders_;
};

}  // namespace swaflow::remote
