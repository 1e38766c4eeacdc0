#include <swaflow/datasets/storage/path_list.hpp>

#include <unicode/ucnv.h>
#include <unicode/unistr.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <iostream>
#include <utility>

#include <swaflow/core/error.hpp>
#include <swaflow/datasets/remote/paths.hpp>

namespace swaflow::detail {
namespace {

constexpr const char* blanks = " \t";

/// A line may be a URL in spaces or quotes, or hold one among other text. No secret of it may reach a row.
std::string without_secrets_in(const std::string& line) {
  const std::size_t scheme_end = line.find("://");
  if (scheme_end == std::string::npos) return line;
  // A key may end in a quote.
  if (is_bucket_url(line)) return without_secrets(line.substr(0, line.find_last_not_of(blanks) + 1));
  constexpr const char* padding = " \t\"'";
  const std::size_t first = line.find_first_not_of(padding);
  const std::string bare = line.substr(first, line.find_last_not_of(padding) + 1 - first);
  return is_url(bare) ? without_secrets(bare) : line.substr(0, scheme_end) + "://...";
}

}  // namespace

PathList::PathList(fs::path file) : file_(std::move(file)) {
  file_ = without_secrets(file_);
  if (is_url(file_.native())) {
    text_ = std::make_unique<std::istringstream>(read_whole_file(file_));
    return;
  }
  text_ = file_ == "-" ? std::make_unique<std::istream>(std::cin.rdbuf()) : std::make_unique<std::ifstream>(file_);
  if (!*text_) throw Error(file_, ": ", std::strerror(errno), ". Check the path of this list.");
}

std::optional<std::string> PathList::next() {
  for (std::string path; std::getline(*text_, path);) {
    const bool is_first = !std::exchange(started_, true);
    if (is_first) apply_byte_order_mark(path);
    if (path.ends_with('\r')) path.pop_back();
    if (path.find('\0') != std::string::npos) {
      throw Error(file_, ": this is not a list of paths. Give one a line, in UTF-8.");
    }
    // A path may hold a carriage return, but a list with no line feed at all has those as its line ends.
    if (is_first && text_->eof() && path.find('\r') != std::string::npos) {
      std::ranges::replace(path, '\r', '\n');
      text_ = std::make_unique<std::istringstream>(path);
      continue;
    }
    if (path.find_first_not_of(blanks) == std::string::npos) continue;
    if (!is_url(file_.native())) return without_secrets_in(path);
    if (fs::path url = path_from(file_.parent_path(), without_secrets_in(path)); !url.empty()) return url;
    throw Error(file_, " names ", without_secrets_in(path.substr(0, path.find('?'))),
                ", which is not on its own server. ", "If you trust this list, download it and give the local file.");
  }
  if (text_->bad()) throw Error(file_, ": cannot read this list of paths.");
  return {};
}

void PathList::apply_byte_order_mark(std::string& first_line) {
  int mark = 0;
  UErrorCode status = U_ZERO_ERROR;
  const char* encoding = ucnv_detectUnicodeSignature(first_line.data(), int(first_line.size()), &mark, &status);
  // UTF-7's mark is plain text, which may well begin a name.
  if (encoding == nullptr || encoding == std::string_view("UTF-7")) return;
  first_line.erase(0, mark);
  if (encoding == std::string_view("UTF-8")) return;

  std::string bytes = first_line;
  for (std::string line; !text_->eof() && !text_->bad(); line.clear()) {
    std::getline(*text_, line);
    bytes.append("\n").append(line);
  }
  if (text_->bad()) throw Error(file_, ": cannot read this list of paths.");
  std::string utf8;
  icu::UnicodeString(bytes.data(), int(bytes.size()), encoding).toUTF8String(utf8);
  text_ = std::make_unique<std::istringstream>(std::move(utf8));
  std::getline(*text_, first_line);
}

}  // namespace swaflow::detail
