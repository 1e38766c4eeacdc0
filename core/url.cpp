#include <swaflow/core/url.hpp>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>
#include <iomanip>
#include <mutex>
#include <unordered_map>
#include <vector>

#include <swaflow/core/error.hpp>
#include <swaflow/core/random.hpp>

namespace swaflow {
namespace {

constexpr std::string_view separator = "://";
constexpr std::string_view scheme_letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
constexpr std::size_t longest_scheme = 8;
constexpr int key_digits = 16;

/// What a service adds to a URL as it signs it. That does not say which file is meant. Another server may give these
/// names any meaning, so they count only beside both of the `required` ones.
struct Signature {
  std::array<std::string_view, 2> required;
  /// Each is between spaces.
  std::string_view names;
};
constexpr std::string_view older_names = " awsaccesskeyid googleaccessid signature expires policy key-pair-id ";
constexpr std::array signatures{
    Signature{{"signature", "expires"}, older_names},  // S3, CloudFront and Google
    Signature{{"signature", "policy"}, older_names},
    Signature{{"sig", "sv"}, " sig se st sp spr sr sv si sip ss srt skoid sktid skt ske sks skv "}};  // Azure
constexpr std::array signature_prefixes{"x-amz-", "x-goog-"};

struct Secrets {
  std::mutex mutex;
  /// By name: the URL with its user and query.
  std::unordered_map<std::string, std::string> urls;
  /// By origin: "user:password@", for the other URLs of that server.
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

bool is_signing(const std::string& name, const std::vector<std::string>& all) {
  const auto is_given = [&](std::string_view required) { return std::ranges::count(all, required) > 0; };
  const auto has_name = [&](const Signature& signature) {
    return signature.names.find(' ' + name + ' ') != std::string_view::npos &&
           std::ranges::all_of(signature.required, is_given);
  };
  return std::ranges::any_of(signatures, has_name) ||
         std::ranges::any_of(signature_prefixes, [&](const char* prefix) { return name.starts_with(prefix); });
}

std::string unsigned_part(const std::string& query) {
  std::vector<std::string> parameters;
  std::vector<std::string> names;
  std::istringstream words(query);
  for (std::string parameter; std::getline(words, parameter, '&');) {
    parameters.push_back(parameter);
    names.push_back(lower_case(parameter.substr(0, parameter.find('='))));
  }
  std::string rest;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (!parameters[i].empty() && !is_signing(names[i], names)) rest += parameters[i] + '&';
  }
  return rest;
}

/// Takes "user:password@" out of a URL, and returns it with the characters encoded that would end it early.
std::string take_user(std::string& url, std::size_t host) {
  const std::string_view server = origin_of(url).substr(host);
  std::size_t at = server.rfind('@');
  // What follows the colon is no port if a password has a '/' or a '?'.
  const std::size_t colon = server.starts_with('[') ? std::string::npos : server.find(':');
  if (at == std::string::npos && colon != std::string::npos &&
      server.find_first_not_of("0123456789", colon + 1) != std::string::npos) {
    at = std::string_view(url).substr(host).find('@');
  }
  if (at == std::string::npos) return {};
  std::string user;
  for (const char letter : url.substr(host, at)) {
    const bool is_reserved = letter == '/' || letter == '?' || letter == '@';
    user += is_reserved ? cat('%', std::hex, int{letter}) : std::string(1, letter);
  }
  url.erase(host, at + 1);
  return user + '@';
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
  if (is_bucket_url(text)) {
    if (origin_of(text).find_first_of(":@", host) == std::string::npos) return text;
    throw UsageError("an s3:// address starts with the bucket's name. Put keys in AWS_ACCESS_KEY_ID and ",
                     "AWS_SECRET_ACCESS_KEY, and a server in AWS_ENDPOINT_URL.");
  }
  const std::string user = take_user(text, host);
  const std::size_t mark = text.find('?');
  if (user.empty() && mark == std::string::npos) return text;
  text.erase(std::min(text.find('#', mark), text.size()));
  std::string name = mark == std::string::npos ? text : name_for(text.substr(0, mark), text.substr(mark + 1));
  const std::lock_guard lock(secrets().mutex);
  if (!user.empty()) secrets().users[std::string(origin_of(text))] = user;
  secrets().urls[name] = text.insert(host, user);
  return name;
}

std::string with_secrets(const std::string& name) {
  const std::lock_guard lock(secrets().mutex);
  const auto whole = secrets().urls.find(name);
  std::string url = whole == secrets().urls.end() ? name : whole->second;
  // A URL that has its own user has another origin.
  const auto user = secrets().users.find(std::string(origin_of(url)));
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
