#pragma once

#include <unordered_map>

#include <swaflow/datasets/layouts/catalog.hpp>
#include <swaflow/datasets/remote/listing.hpp>

// The entries of a catalog that are URLs. A request for each, one after another, would take too long.
namespace swaflow::detail {

/// As `locate`, for a URL. `find` tells the status of one.
bool locate_url(const std::string& url, Catalog::Entry& entry,
                const std::function<std::optional<FileStatus>(const std::string&)>& find);
/// As `locate`, for one of many paths.
bool locate(const std::string& path, Catalog::Entry& entry, remote::StatusCache& statuses);

/// As `root / name`. A key may have "//", and its name below the root is then no absolute path of this machine.
fs::path below_root(const fs::path& root, const std::string& name);

/// Whether it is an http(s) URL, and does not lead into an archive.
bool is_web_file(const fs::path& path);
/// Gives the status "unreadable" to the files that their web server does not serve.
void mark_unreadable_urls(Catalog& catalog);

using UrlStatuses = std::unordered_map<std::string, FileStatus>;
/// Of the good entries' files that are URLs. An Error if one has gone.
UrlStatuses url_statuses(const Catalog& catalog);

}  // namespace swaflow::detail
