#include <swaflow/datasets/tables/words.hpp>

#include <unicode/normalizer2.h>
#include <unicode/ucnv.h>
#include <unicode/uniset.h>
#include <unicode/ustring.h>

#include <algorithm>
#include <charconv>

#include <swaflow/core/redact.hpp>

namespace swaflow::detail {
namespace {

std::string normalized(std::string_view text, const icu::Normalizer2* (*form)(UErrorCode&)) {
  UErrorCode status = U_ZERO_ERROR;
  std::string result;
  icu::StringByteSink sink(&result);
  form(status)->normalizeUTF8(0, text, sink, nullptr, status);
  return result;
}

}  // namespace

std::string composed(std::string_view text) { return normalized(text, icu::Normalizer2::getNFCInstance); }
std::string decomposed(std::string_view text) { return normalized(text, icu::Normalizer2::getNFDInstance); }
std::string folded(std::string_view text) { return normalized(text, icu::Normalizer2::getNFKCCasefoldInstance); }

std::string excerpt(std::string_view text) {
  constexpr int most_letters = 60;
  std::string start;
  icu::UnicodeString::fromUTF8(redacted(std::string(text))).tempSubString(0, most_letters).toUTF8String(start);
  std::ranges::replace_if(start, [](unsigned char letter) { return letter < ' '; }, ' ');
  return start;
}

std::string recoded(std::string_view bytes, const char* from, const char* to) {
  constexpr std::size_t most_growth = 4;
  UErrorCode status = U_ZERO_ERROR;
  std::string text(most_growth * bytes.size(), 0);
  const int size = ucnv_convert(to, from, text.data(), static_cast<int>(text.size()), bytes.data(),
                                static_cast<int>(bytes.size()), &status);
  text.resize(U_SUCCESS(status) ? size : 0);
  return text;
}

std::string_view trimmed(std::string_view text) {
  const auto is_visible_ascii = [](char letter) { return letter > ' ' && letter <= '~'; };
  if (text.empty() || (is_visible_ascii(text.front()) && is_visible_ascii(text.back()))) return text;
  static const auto spaces = [] {
    UErrorCode status = U_ZERO_ERROR;
    icu::UnicodeSet set(u"[[:White_Space:]\\u200b\\ufeff]", status);
    set.freeze();
    return set;
  }();
  text.remove_prefix(spaces.spanUTF8(text.data(), static_cast<int>(text.size()), USET_SPAN_SIMPLE));
  return text.substr(0, spaces.spanBackUTF8(text.data(), static_cast<int>(text.size()), USET_SPAN_SIMPLE));
}

std::string lowered(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return lower;
}

std::vector<std::string_view> pieces(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> found;
  for (std::size_t start = 0; start < text.size();) {
    const auto end = std::min(text.find_first_of(separators, start), text.size());
    if (end > start) found.push_back(text.substr(start, end - start));
    start = end + 1;
  }
  return found;
}

std::vector<std::string> words_in(std::string_view name) {
  const auto words = pieces(name, " _-.,()[]0123456789");
  return {words.begin(), words.end()};
}

std::string plain_name(std::string_view name) {
  std::string plain = lowered(trimmed(name));
  std::erase_if(plain, [](char letter) { return std::string_view(" _-.").find(letter) != std::string_view::npos; });
  return plain;
}

bool among(std::string_view word, std::string_view words) {
  if (word.empty() || word.find(' ') != std::string_view::npos) return false;
  for (auto at = words.find(word); at != std::string_view::npos; at = words.find(word, at + 1)) {
    const auto end = at + word.size();
    if ((at == 0 || words[at - 1] == ' ') && (end == words.size() || words[end] == ' ')) return true;
  }
  return false;
}

std::optional<int> whole_number(std::string_view text) {
  int value = 0;
  const auto [end, failure] = std::from_chars(text.begin(), text.end(), value);
  if (failure != std::errc{} || end != text.end() || text.front() == '-') return {};
  return value;
}

bool is_utf8(std::string_view text) {
  UErrorCode status = U_ZERO_ERROR;
  u_strFromUTF8(nullptr, 0, nullptr, text.data(), static_cast<int>(text.size()), &status);
  return status != U_INVALID_CHAR_FOUND;
}

}  // namespace swaflow::detail
