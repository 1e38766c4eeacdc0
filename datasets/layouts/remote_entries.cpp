#include <swaflow/datasets/layouts/remote_entries.hpp>

#include <swaflow/datasets/layouts/source.hpp>
#include <swaflow/datasets/remote/paths.hpp>
#include <swaflow/datasets/remote/requests.hpp>
#include <swaflow/datasets/storage/source_watch.hpp>

namespace swaflow::detail {
namespace {

/// The URL's beginnings that are named as archives are, shortest first.
std::vector<std::string> archives_above(const std::string& url) {
  std::vector<std::string> archives;
  for (auto end = url.find('/', origin_of(url).size() + 1); end != std::string::npos; end = url.find('/', end + 1)) {
    if (archive_stem(std::string_view(url).substr(0, end))) archives.push_back(url.substr(0, end));
  }
  return archives;
}

}  // namespace

bool locate_url(const std::string& url, Catalog::Entry& entry,
                const std::function<std::optional<FileStatus>(const std::string&)>& find) {
  std::vector<std::string> candidates = archives_above(url);
  candidates.push_back(url);
  for (const std::string& file : candidates) {
    const std::optional<FileStatus> status = find(file);
    if (!status || status->type != FileStatus::Type::file) continue;
    entry.file = file;
    entry.member = url.substr(std::min(file.size() + 1, url.size()));
    return true;
  }
  return false;
}

bool locate(const std::string& path, Catalog::Entry& entry, remote::StatusCache& statuses) {
  if (!is_url(path)) return locate(path, entry);
  return locate_url(path, entry, [&](const std::string& url) { return statuses.find(url); });
}

fs::path below_root(const fs::path& root, const std::string& name) {
  return is_url(root.native()) ? fs::path((root / "").native() + name) : root / name;
}

bool is_web_file(const fs::path& path) {
  return is_url(path.native()) && !is_bucket_url(path.native()) && archives_above(path).empty();
}

void mark_unreadable_urls(Catalog& catalog) {
  std::vector<Catalog::Entry*> files;
  for (Catalog::Entry& entry : catalog.entries) {
    if (entry.record.status == "ok" && is_web_file(entry.file)) files.push_back(&entry);
  }
  remote::in_parallel(files.size(), [&](std::size_t i) {
    try {
      status_of(files[i]->file);
    } catch (const BadItem& fault) {
      files[i]->record.status = fault.status();
      files[i]->record.error = fault.what();
    }
  });
}

UrlStatuses url_statuses(const Catalog& catalog) {
  const auto require = [](const std::optional<FileStatus>& status, const std::string& url) {
    if (!status) throw source_lost(url);
    return *status;
  };
  UrlStatuses statuses;
  remote::StatusCache listed;
  std::vector<std::string> unlisted;
  for (const Catalog::Entry& entry : catalog.entries) {
    const std::string& url = entry.file.native();
    if (entry.record.status != "ok" || !is_url(url) || !statuses.try_emplace(url).second) continue;
    if (is_bucket_url(url)) {
      statuses[url] = require(listed.find(url), url);
    } else {
      unlisted.push_back(url);
    }
  }
  remote::in_parallel(unlisted.size(), [&](std::size_t i) {
    statuses.at(unlisted[i]) = require(find_status(unlisted[i]), unlisted[i]);
  });
  return statuses;
}

}  // namespace swaflow::detail
