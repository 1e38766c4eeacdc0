#include <swaflow/review/photo_paths.hpp>

#include <algorithm>

#include <swaflow/datasets/layouts/source.hpp>
#include <swaflow/datasets/remote/paths.hpp>
#include <swaflow/datasets/storage/path_text.hpp>

namespace swaflow::review {
namespace {

constexpr std::size_t cells_tried = 16;

/// Some cells from all over the file, and the first few that a spreadsheet could have changed.
std::vector<std::string_view> sample_of(const std::vector<std::string_view>& cells) {
  std::vector<std::string_view> sample;
  const std::size_t count = std::min(cells.size(), cells_tried);
  sample.reserve(count + cells_tried);
  for (std::size_t i = 0; i < count; ++i) sample.push_back(cells[i * cells.size() / count]);
  const auto is_unusual = [](unsigned char letter) { return letter == '\\' || letter > '~'; };
  for (const std::string_view cell : cells) {
    if (sample.size() == count + cells_tried) break;
    if (std::ranges::any_of(cell, is_unusual)) sample.push_back(cell);
  }
  return sample;
}

std::vector<fs::path> likely_bases(const fs::path& label_file) {
  fs::path folder = resolved(fs::absolute(label_file).parent_path());
  std::vector<fs::path> bases{folder, resolved(".")};
  while (folder.has_relative_path() && folder.native() != origin_of(folder.native())) {
    folder = folder.parent_path();
    bases.push_back(folder);
  }
  return bases;
}

}  // namespace

std::optional<PhotoFile> locate_photo(const fs::path& path) {
  Catalog::Entry entry;
  if (detail::locate(path, entry) && entry.member.empty()) return PhotoFile{entry.file};
  const auto [whole, page] = detail::split_page(path);
  if (!detail::locate(whole, entry)) return {};
  return PhotoFile{entry.file, entry.member, page, split_frame(path.native()).time};
}

fs::path path_in_cell(const std::string& cell, const std::vector<fs::path>& bases) {
  if (is_url(cell)) return without_secrets(unescape_path(cell));
  for (const fs::path& base : bases) {
    for (const detail::Spelling spell : detail::path_spellings()) {
      fs::path path = base / spell(cell);
      if (std::error_code absent; fs::exists(path, absent) || locate_photo(path)) return path;
    }
  }
  return bases.front() / unescape_path(cell);
}

PhotoPaths PhotoPaths::of(const std::vector<std::string_view>& cells, const fs::path& label_file,
                          const fs::path& root) {
  const std::vector<fs::path> bases = root.empty() ? likely_bases(label_file) : std::vector{resolved(root)};
  const std::vector<std::string_view> sample = sample_of(cells);
  PhotoPaths best{root.empty() && is_url(bases.front().native()) ? resolved(".") : bases.front()};
  std::ptrdiff_t most_found = 0;
  for (const fs::path& base : bases) {
    for (const detail::Spelling spelling : detail::path_spellings()) {
      const PhotoPaths paths{base, spelling, true};
      const auto found = std::ranges::count_if(
          sample, [&](std::string_view cell) { return locate_photo(paths.path(cell)).has_value(); });
      if (found == std::ssize(sample)) return paths;
      if (found <= most_found) continue;
      best = paths;
      most_found = found;
    }
  }
  return best;
}

fs::path PhotoPaths::path(std::string_view cell) const { return path_from(base, name(cell)); }

fs::path PhotoPaths::full_name(std::string_view cell) const {
  const std::string given = name(cell);
  return is_url(given) ? fs::path(given) : base / given;
}

std::string PhotoKeys::operator()(const fs::path& path) {
  const auto [folder, added] = folders_.try_emplace(std::string(folder_name(path.native())));
  if (added) folder->second = resolved(folder->first) / "";
  return folder->second + std::string(last_name(path.native()));
}

}  // namespace swaflow::review
