#include <swaflow/datasets/layouts/path_cells.hpp>

#include <algorithm>
#include <array>

#include <swaflow/datasets/storage/file_type.hpp>
#include <swaflow/datasets/storage/path_text.hpp>
#include <swaflow/datasets/tables/words.hpp>
#include <swaflow/datasets/video/frame_name.hpp>

namespace swaflow::detail {
namespace {

constexpr const char* western_windows = "windows-1252";

std::string with_slashes(std::string path) {
  std::ranges::replace(path, '\\', '/');
  return path;
}

constexpr std::array<Spelling, 7> spellings{
    [](const std::string& cell) { return unescape_path(cell); }, [](const std::string& cell) { return cell; },
    [](const std::string& cell) { return with_slashes(cell); },
    // A Mac stores accents apart from their letters.
    [](const std::string& cell) { return composed(with_slashes(cell)); },
    [](const std::string& cell) { return decomposed(with_slashes(cell)); },
    // Excel reads UTF-8 without a byte-order mark in Windows's code page, and saves plain CSV in it.
    [](const std::string& cell) { return recoded(unescape_path(cell), "UTF-8", western_windows); },
    [](const std::string& cell) { return recoded(unescape_path(cell), western_windows); }};

}  // namespace

std::span<const Spelling> path_spellings() { return spellings; }

bool looks_garbled(const std::string& cell) {
  const std::string undone = recoded(cell, "UTF-8", western_windows);
  return !is_utf8(unescape_path(cell)) || cell.find('?') != std::string::npos ||
         cell.find("\ufffd") != std::string::npos ||
         (undone != cell && is_utf8(undone) && undone.find('\x1a') == std::string::npos);
}

std::pair<std::string, int> split_page(const std::string& name) {
  if (const FrameName frame = split_frame(name); frame.time) return {std::string(frame.file), 0};
  const auto mark = name.rfind('#');
  const auto page = mark == std::string::npos ? std::nullopt : whole_number(name.substr(mark + 1));
  if (page > 1 && among(extension_of(name.substr(0, mark)), ".tif .tiff")) return {name.substr(0, mark), *page - 1};
  return {name, 0};
}

}  // namespace swaflow::detail
