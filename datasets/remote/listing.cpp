#include <swaflow/datasets/remote/listing.hpp>

#include <dirent.h>

#include <algorithm>
#include <utility>

#include <swaflow/core/stop_scope.hpp>
#include <swaflow/core/url.hpp>
#include <swaflow/datasets/remote/paths.hpp>
#include <swaflow/datasets/remote/remote_file.hpp>
#include <swaflow/datasets/remote/requests.hpp>
#include <swaflow/datasets/storage/path_text.hpp>

namespace swaflow::remote {
namespace {

/// `url` ends in '/'.
bool visit_folder(const std::string& parent, const std::string& url, const StatusVisitor& visit) {
  const std::string name = url.substr(parent.size(), url.size() - parent.size() - 1);
  return visit(name.empty() ? "/" : name, folder_status(url));
}

/// Some programs mark a folder with an empty object of its name.
bool visit_object(const std::string& parent, const ObjectInfo& object, const StatusVisitor& visit) {
  return object.url == parent || visit(std::string_view(object.url).substr(parent.size()), status_of(object));
}

/// The deepest folder that holds both, or else the first.
std::string common_folder(const std::string& folder, const std::string& other) {
  if (origin_of(folder) != origin_of(other)) return folder;
  const std::string common(folder.begin(), std::ranges::mismatch(folder, other).in1);
  return common.substr(0, common.rfind('/') + 1);
}

}  // namespace

std::string as_folder(std::string url) {
  if (!url.ends_with('/')) url += '/';
  return url;
}

FileStatus folder_status(const std::string& url) {
  return {.type = FileStatus::Type::folder, .identity = {0, hash_text(as_folder(url))}};
}

StatusVisitor as_visitor(const Storage::Visitor& visit) {
  return [&visit](std::string_view name, const FileStatus& status) {
    return visit(name, status.type == FileStatus::Type::folder ? DT_DIR : DT_REG);
  };
}

void list_folder(const std::string& folder, const StatusVisitor& visit) {
  ListRequest request{.prefix = as_folder(folder)};
  do {
    if (StopScope::token().stop_requested()) throw WaitStopped();
    const ListPage page = list_page(request);
    for (const ObjectInfo& object : page.objects) {
      if (!visit_object(request.prefix, object, visit)) return;
    }
    for (const std::string& below : page.folders) {
      if (!visit_folder(request.prefix, below, visit)) return;
    }
    request.token = page.next;
  } while (!request.token.empty());
}

void FolderLister::list(const std::string& folder, const std::string& root, const StatusVisitor& visit) {
  const std::string prefix = as_folder(folder);
  if (!covers(prefix)) read_ahead(prefix, as_folder(root));
  if (!covers(prefix)) return list_folder(prefix, visit);
  std::string last_folder;
  for (auto object = std::ranges::lower_bound(page_.objects, prefix, {}, &ObjectInfo::url);
       object != page_.objects.end() && object->url.starts_with(prefix); ++object) {
    const std::size_t slash = object->url.find('/', prefix.size());
    if (slash == std::string::npos) {
      if (!visit_object(prefix, *object, visit)) return;
    } else if (last_folder.empty() || !object->url.starts_with(last_folder)) {
      last_folder = object->url.substr(0, slash + 1);
      if (!visit_folder(prefix, last_folder, visit)) return;
    }
  }
}

void FolderLister::read_ahead(const std::string& folder, const std::string& root) {
  request_ = {};
  const ListRequest request{.prefix = root, .recursive = true, .after = folder == root ? "" : folder};
  try {
    page_ = list_page(request);
  } catch (const BadItem&) {
    // The folder may be open to this user though the root is not.
    return;
  }
  // Not every server lists in order.
  if (std::ranges::is_sorted(page_.objects, {}, &ObjectInfo::url)) request_ = request;
}

bool FolderLister::covers(const std::string& folder) const {
  if (request_.prefix.empty() || !folder.starts_with(request_.prefix) || folder < request_.after) return false;
  if (page_.next.empty()) return true;
  return !page_.objects.empty() && page_.objects.back().url > folder && !page_.objects.back().url.starts_with(folder);
}

std::optional<FileStatus> StatusCache::find(const std::string& url) {
  const std::string folder = url.substr(0, url.rfind('/') + 1);
  if (!is_bucket_url(url) || folder == url || origin_of(url) == url) return find_status(url);
  auto known = folders_.find(folder);
  if (known == folders_.end()) known = folders_.emplace(folder, read(folder)).first;
  if (!known->second) return find_status(url);
  const auto found = known->second->find(url.substr(folder.size()));
  return found == known->second->end() ? std::nullopt : std::optional(found->second);
}

std::optional<StatusCache::Folder> StatusCache::read(const std::string& folder) try {
  Folder names;
  const std::string root = common_folder(folder, std::exchange(last_listed_, folder));
  lister_.list(folder, root, [&](std::string_view name, const FileStatus& status) {
    if (status.type == FileStatus::Type::file || !names.contains(std::string(name))) names[std::string(name)] = status;
    return true;
  });
  return names;
} catch (const BadItem&) {
  return std::nullopt;
}

}  // namespace swaflow::remote
