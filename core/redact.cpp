#include <swaflow/core/redact.hpp>

#include <algorithm>
#include <string_view>

namespace swaflow {

std::string redacted(std::string text) {
  constexpr std::string_view separator = "://";
  for (auto at = text.find(separator); at != std::string::npos; at = text.find(separator, at + 1)) {
    // A key may hold any character, and is no secret.
    if (std::string_view(text).substr(0, at).ends_with("s3")) continue;
    const std::size_t host = at + separator.size();
    const std::size_t length = std::min(text.find_first_of(" \t\n'\"", host), text.size()) - host;
    std::string rest = text.substr(host, length);
    if (const auto user = rest.rfind('@', rest.find_first_of("/?")); user != std::string::npos) rest.erase(0, user + 1);
    if (const auto query = rest.find('?'); query != std::string::npos) rest.replace(query, length, "?...");
    text.replace(host, length, rest);
  }
  return text;
}

}  // namespace swaflow
