#include <swaflow/datasets/storage/path_text.hpp>

#include <unicode/utf8.h>
#include <xxhash.h>

#include <charconv>
#include <format>

#include <swaflow/core/url.hpp>

namespace swaflow {
namespace {

bool starts_a_formula(std::string_view text) { return text.find_first_of("=+-@\t\r") == 0; }

}  // namespace

std::string escape_bytes(std::string_view bytes) {
  std::string text;
  for (std::int32_t start = 0, end = 0; start < std::ssize(bytes); start = end) {
    UChar32 character = 0;
    // NOLINTNEXTLINE(bugprone-inc-dec-in-conditions): in ICU's macro.
    U8_NEXT(bytes, end, std::ssize(bytes), character);
    if (character > 0) {
      text.append(bytes.substr(start, end - start)).append(character == '\\' ? "\\" : "");
    } else {
      end = start + 1;
      text += std::format("\\x{:02x}", static_cast<std::uint8_t>(bytes[start]));
    }
  }
  return text;
}

std::string escape_path(std::string_view name) { return (starts_a_formula(name) ? "./" : "") + escape_bytes(name); }

std::string unescape_path(std::string_view text) {
  if (text.starts_with("./") && starts_a_formula(text.substr(2))) text.remove_prefix(2);
  std::string name;
  while (!text.empty()) {
    std::uint8_t byte = text.front();
    std::size_t length = text.starts_with("\\\\") ? 2 : 1;
    if (text.starts_with("\\x") && text.size() >= 4) {
      std::uint8_t value = 0;
      if (std::from_chars(text.begin() + 2, text.begin() + 4, value, 16).ptr == text.begin() + 4) {
        byte = value;
        length = 4;
      }
    }
    name += static_cast<char>(byte);
    text.remove_prefix(length);
  }
  return name;
}

std::string page_name(std::string_view name, int page) {
  return std::string(name) + (page == 0 ? "" : '#' + std::to_string(page + 1));
}

std::uint64_t hash_text(std::string_view text) { return XXH3_64bits(text.data(), text.size()); }

fs::path resolved(const fs::path& path) {
  // A staged output or a local copy stands for its URL.
  if (std::string url = with_urls(path); is_url(url)) return url.ends_with('/') ? url.erase(url.size() - 1) : url;
  std::error_code unreachable;
  const fs::path whole = fs::weakly_canonical(fs::absolute(path), unreachable);
  if (unreachable) return fs::absolute(path);
  return whole.has_filename() ? whole : whole.parent_path();
}

}  // namespace swaflow
