#include <swaflow/datasets/path_text.hpp>

#include <unicode/utf8.h>

#include <charconv>
#include <cstdint>

namespace swaflow {
namespace {

bool starts_a_formula(std::string_view text) { return text.find_first_of("=+-@\t\r") == 0; }

}  // namespace

std::string escape_bytes(std::string_view bytes) {
  constexpr std::string_view digits = "0123456789abcdef";
  const auto* data = reinterpret_cast<const std::uint8_t*>(bytes.data());
  std::string text;
  for (std::size_t at = 0; at < bytes.size();) {
    std::size_t start = at;
    UChar32 letter = 0;
    U8_NEXT(data, at, bytes.size(), letter);
    if (letter == '\\') text += '\\';
    if (letter > 0) {
      text.append(bytes, start, at - start);
    } else {
      for (; start < at; ++start) text += {'\\', 'x', digits[data[start] >> 4], digits[data[start] & 15]};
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

}  // namespace swaflow
