#include <swaflow/core/url.hpp>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>
#include <iomanip>
#include <mutex>
#include <unordered_map>

#include <swaflow/core/error.hpp>
#include <swaflow/core/random.hpp>

namespace swaflow {
namespace {

constexpr std::string_view separator = "://";
constexpr std::string_view scheme_letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
constexpr std::size_t longest_scheme = 8;
constexpr int key_digits = 16;

/// What S3, CloudFront, Google and Azure add to a URL as they sign it. It does not say which file is meant.
constexpr std::array signature_prefixes{"x-amz-", "x-goog-"};
constexpr std::array signature_parameters{"awsaccesskeyid",
                                          "googleaccessid",
                                          "signature",
                                          "expires",
                                          "policy",
                                          "key-pair-id",
                                          "sig",
                                          "se",
                                          "st",
                                          "sp",
                                          "spr",
                                          "sr",
                                          "sv",
                                          "si",
                                          "sip",
                                          "ss",
                                          "srt",
                                          "skoid",
                                          "sktid",
                                          "skt",
                                          "ske",
                                          "sks",
                                          "skv"};

struct Secrets {
  std::mutex mutex;
  /// By name: the URL with its query.
  std::unordered_map<std::string, std::string> urls;
  /// By origin: "user:password@".
  std::unordered_map<std::string, std::string> users;
};

/// Never destroyed, since a request may still be running as the process ends.
Secrets& secrets() {
  static auto* const all = new Secrets;
  return *all;
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return lower;
}

std::string hex(std::uint64_t key) { return cat(std::hex, std::setfill('0'), std::setw(key_digits), key); }

std::string unsigned_part(const std::string& query) {
  std::string rest;
  std::istringstream parameters(query);
  for (std::string parameter; std::getline(parameters, parameter, '&');) {
    const std::string name = lower_case(parameter.substr(0, parameter.find('=')));
    const bool signs =
        std::ranges::count(signature_parameters, name) > 0 ||
        std::ranges::any_of(signature_prefixes, [&](const char* prefix) { return name.starts_with(prefix); });
    if (!signs && !parameter.empty()) rest += parameter + '&';
  }
  return rest;
}

/// The hash goes before the extensions, which tell the file's type.
std::string name_for(std::string address, const std::string& query) {
  const std::string rest = unsigned_part(query);
  if (rest.empty()) return address;
  if (origin_of(address) == address) address += '/';
  const std::size_t extension = std::min(address.find('.', address.rfind('/')), address.size());
  return address.insert(extension, '~' + hex(key_of(rest)));
}

}  // namespace

bool is_url(std::string_view path) {
  const std::size_t end = path.substr(0, longest_scheme + separator.size()).find(separator);
  return end != std::string_view::npos && end > 1 && path.find_first_not_of(scheme_letters) == end;
}

std::string_view origin_of(std::string_view url) {
  if (!is_url(url)) return {};
  return url.substr(0, url.find_first_of("/?", url.find(separator) + separator.size()));
}

std::string without_secrets(std::string text) {
  if (!is_url(text)) return text;
  const std::size_t host = text.find(separator) + separator.size();
  text.replace(0, host, lower_case(text.substr(0, host)));
  const std::size_t at = origin_of(text).rfind('@');
  if (is_bucket_url(text)) {
    if (origin_of(text).find_first_of(":@", host) == std::string::npos) return text;
    throw UsageError("an s3:// address starts with the bucket's name. Put keys in AWS_ACCESS_KEY_ID and ",
                     "AWS_SECRET_ACCESS_KEY, and a server in AWS_ENDPOINT_URL.");
  }
  const std::lock_guard lock(secrets().mutex);
  if (at != std::string::npos) {
    const std::string user = text.substr(host, at + 1 - host);
    text.erase(host, user.size());
    secrets().users[std::string(origin_of(text))] = user;
  }
  const std::size_t mark = text.find('?');
  if (mark == std::string::npos) return text;
  text.erase(std::min(text.find('#', mark), text.size()));
  std::string name = name_for(text.substr(0, mark), text.substr(mark + 1));
  secrets().urls[name] = text;
  return name;
}

std::string with_secrets(const std::string& name) {
  const std::lock_guard lock(secrets().mutex);
  const auto whole = secrets().urls.find(name);
  std::string url = whole == secrets().urls.end() ? name : whole->second;
  const auto user = secrets().users.find(std::string(origin_of(name)));
  if (user != secrets().users.end()) url.insert(url.find(separator) + separator.size(), user->second);
  return url;
}

fs::path cache_folder() {
  for (const auto& [variable, below] :
       {std::pair("SWAFLOW_CACHE", ""), std::pair("XDG_CACHE_HOME", "swaflow"), std::pair("HOME", ".cache/swaflow")}) {
    const char* folder = std::getenv(variable);
    if (folder != nullptr && *folder != 0) return (fs::absolute(folder) / below / "").lexically_normal();
  }
  throw Error("there is no folder for copies of remote files. Set SWAFLOW_CACHE to one.");
}

fs::path make_cache_folder(const char* name) {
  fs::path folder = cache_folder() / name;
  make_folders(folder);
  std::error_code not_the_owner;
  fs::permissions(folder, fs::perms::owner_all, not_the_owner);
  return folder;
}

fs::path cache_entry(const char* area, std::uint64_t key) { return cache_folder() / area / hex(key); }

fs::path path_in_entry(const fs::path& entry, std::string_view url) {
  const std::string below = std::string(url).erase(url.find(separator) + 1, 1);
  if (fs::path(below).lexically_normal().native() != below) {
    throw Error(url, ": this address has '//', '.' or '..' in its path, so it cannot be copied to a file.");
  }
  return entry / below;
}

std::string with_urls(std::string text) {
  if (text.find("/s3:/") == std::string::npos && text.find("/http") == std::string::npos) return text;
  try {
    const std::string cache = cache_folder();
    for (std::size_t at = text.find(cache); at != std::string::npos; at = text.find(cache, at + 1)) {
      const std::size_t area_end = std::min(text.find('/', at + cache.size()), text.size());
      const std::size_t scheme = area_end + key_digits + 2;
      const std::size_t colon = text.find_first_not_of(scheme_letters, scheme);
      if (colon == std::string::npos || text.compare(colon, 2, ":/") != 0) continue;
      text.insert(colon + 1, "/").erase(at, scheme - at);
    }
  } catch (const Error&) {
    // Without a cache there are no such paths.
    return text;
  }
  return text;
}

}  // namespace swaflow
