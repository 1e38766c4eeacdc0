#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <swaflow/core/files.hpp>

// A path may be a URL. Joining with '/' and `parent_path` work on one, but `lexically_normal` and the file system do
// not.
namespace swaflow {

/// Whether it starts with "scheme://".
bool is_url(std::string_view path);
inline bool is_bucket_url(std::string_view path) { return path.starts_with("s3://"); }
/// "https://host:8080" or "s3://bucket". Empty for a local path.
std::string_view origin_of(std::string_view url);

/// The name under which a URL may be shown and stored: it has no password and no query. Those are kept in memory for
/// `with_secrets`. A query that is more than a signature leaves a hash of that rest in the name, as in
/// "https://host/photo~0123456789abcdef.jpg". Any other text is returned as it is.
std::string without_secrets(std::string text);
/// The URL to request for such a name.
std::string with_secrets(const std::string& name);

/// SWAFLOW_CACHE, or else "swaflow" in the user's cache folder.
fs::path cache_folder();
/// Makes a folder there that only the user can read.
fs::path make_cache_folder(const char* name);
/// The folder "AREA/KEY" of the cache.
fs::path cache_entry(const char* area, std::uint64_t key);
/// Where a `cache_entry` holds its copy of a URL. An Error if the URL would lead out of it.
fs::path path_in_entry(const fs::path& entry, std::string_view url);
/// The text, with each such path replaced by its URL.
std::string with_urls(std::string text);

}  // namespace swaflow
