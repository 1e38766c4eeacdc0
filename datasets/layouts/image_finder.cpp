#include <swaflow/datasets/layouts/image_finder.hpp>

#include <swaflow/datasets/layouts/layouts.hpp>
#include <swaflow/datasets/layouts/path_cells.hpp>
#include <swaflow/datasets/layouts/remote_entries.hpp>
#include <swaflow/datasets/layouts/video_frames.hpp>
#include <swaflow/datasets/remote/paths.hpp>
#include <swaflow/datasets/storage/path_text.hpp>
#include <swaflow/datasets/storage/walker.hpp>

namespace swaflow::detail {
namespace {

bool is_image_name(const std::string& path) { return type_of_name(path).kind == FileType::Kind::image; }

std::string without_image_extension(const std::string& path) {
  return is_image_name(path) ? path.substr(0, path.rfind('.')) : path;
}

std::string stem_of(const std::string& path) { return without_image_extension(path.substr(folder_of(path).size())); }

bool ends_in(const std::string& path, const std::string& ending) {
  return path == ending || path.ends_with('/' + ending);
}

/// Of a path that starts on a web server.
bool has_query(const fs::path& base, const std::string& path) {
  return is_url(base.native()) && !is_bucket_url(base.native()) && path.find('?') != std::string::npos;
}

}  // namespace

ImageFinder::ImageFinder(const Source& source, const SourceFile& table, fs::path root)
    : source_(source), table_(table.path), root_(std::move(root)) {
  const fs::path folder = (source.is_table() ? source.root : below_root(source.root, table.name)).parent_path();
  const auto beside_or_here = [this, folder](const std::string& path) {
    const Found beside = on_disk(folder, path);
    return beside || is_url(folder.native()) ? beside : on_disk({}, path);
  };
  if (!root_.empty()) {
    places_.emplace_back([this](const std::string& path) { return on_disk(root_, path); });
  } else if (source.is_table()) {
    places_.emplace_back(beside_or_here);
  }
  const std::string stem = fs::path(table.path).stem();
  for (const std::string& below : std::vector<std::string>{".", stem, "images", "..", "../images", "../Images"}) {
    if (!root_.empty()) break;
    places_.emplace_back([this, folder, below](const std::string& path) -> Found {
      if (source_.is_table()) return on_disk(normal_path(folder / below), path);
      const Catalog::Entry* image = source_.image((fs::path(folder_of(table_)) / below / path).lexically_normal());
      return image ? Found(*image) : Found();
    });
  }
  places_.emplace_back([this](const std::string& path) { return by_name(path); });
  if (root_.empty() && !source.is_table()) places_.emplace_back(beside_or_here);
}

Catalog::Entry ImageFinder::find(const CsvReader& csv, const std::string& cell) {
  const auto fault = [&](const auto&... parts) { return LayoutError(csv.error(parts...).what()); };
  if (cell.empty()) throw fault("the path is empty.");
  const fs::path base = root_.empty() ? source_.root : root_;
  if (is_url(cell)) {
    const std::string url = without_secrets(cell);
    if (Found found = on_disk(base, url)) return std::move(*found);
    if (origin_of(url) == origin_of(base.native())) throw fault("there is no file '", url, "'. Fix or remove the row.");
    throw fault("a table's URLs are fetched only from a server that you name. If you trust it, add --root ",
                origin_of(url), "/");
  }
  for (const Place& place : places_) {
    for (const auto spell : path_spellings()) {
      Found found = place(spell(cell));
      if (!found) continue;
      if (places_.size() > 1) places_ = {Place(place)};
      return std::move(*found);
    }
  }
  const std::string shown = has_query(base, cell) ? cell.substr(0, cell.find('?')) : cell;
  if (looks_garbled(shown)) {
    throw fault("there is no file '", shown, "': its letters look garbled by another encoding. ",
                "Open the table as UTF-8, and save it as CSV UTF-8.");
  }
  throw fault("there is no file '", shown, "'. Fix or remove the row, or say with --root where the paths start.");
}

ImageFinder::Found ImageFinder::on_disk(const fs::path& base, const std::string& path) {
  Catalog::Entry entry{.record = {.name = has_query(base, path) ? path_from(base, path).native() : path}};
  const auto [whole, page] = split_page(path);
  // A web server cannot be listed. Once it is known where the paths start, they are checked later, many at a time.
  const bool is_settled = is_url(path) || places_.size() == 1;
  if (const fs::path file = path_from(base, whole); is_settled && is_web_file(file)) {
    entry.file = file;
    entry.page = page;
    return entry;
  }
  if (locate(path_from(base, path), entry, statuses_) && entry.member.empty()) return entry;
  if (!locate(path_from(base, whole), entry, statuses_)) return {};
  entry.page = page;
  if (entry.member.empty()) return entry;

  const auto [archive, added] = archives_.try_emplace(entry.file);
  if (added) {
    Walker walker({entry.file}, {.skip_copies = false, .read_members = false});
    for (std::size_t position = 0; const auto member = walker.next(); ++position)
      archive->second[member->name] = position;
  }
  const auto member = archive->second.find(entry.file.native() + '/' + entry.member);
  if (member == archive->second.end()) return {};
  entry.position = member->second;
  return entry;
}

/// For a path that lacks its first folders or its extension, or that starts on another machine.
ImageFinder::Found ImageFinder::by_name(const std::string& path) {
  if (const auto [video, time] = split_frame(path); time) {
    const Found found = by_name(std::string(video));
    if (!found || !is_whole_video(*found)) return {};
    Catalog::Entry frame = *found;
    frame.record = {.name = frame_name(found->record.name, *time)};
    return frame;
  }
  if (!nearby_ && (source_.is_table() || !root_.empty())) {
    const fs::path beside = source_.root.parent_path();
    const fs::path folder = !root_.empty() ? root_ : beside / (is_url(beside.native()) ? "" : ".");
    if (is_url(folder.native()) && !is_bucket_url(folder.native())) return {};
    nearby_ = std::make_unique<Source>(folder);
  }
  const Source& files = nearby_ ? *nearby_ : source_;
  if (by_stem_.empty()) {
    for (std::size_t i = 0; i < files.paths.size(); ++i) by_stem_.emplace(stem_of(files.paths[i]), i);
  }
  const std::string folder = nearby_ ? "" : folder_of(table_);
  const auto table_split = split_in_path(table_);
  // Among several, one below the table is preferred, and then one in the table's split.
  std::multimap<int, std::size_t, std::greater<>> matches;
  const auto [first, last] = by_stem_.equal_range(stem_of(path));
  for (auto candidate = first; candidate != last; ++candidate) {
    const std::string& whole = files.paths[candidate->second];
    const std::string image = is_image_name(path) ? whole : without_image_extension(whole);
    const bool is_below = image.starts_with(folder);
    if (!ends_in(image, path) && !(is_below && ends_in(path, image.substr(folder.size())))) continue;
    matches.emplace(2 * int(is_below) + int(table_split && split_in_path(folder_of(image)) == table_split),
                    candidate->second);
  }
  if (matches.empty()) return {};
  if (matches.count(matches.begin()->first) == 1) return files.images[matches.begin()->second];
  throw LayoutError(table_, ": '", escape_bytes(path), "' may be ", files.paths[matches.begin()->second], " or ",
                    files.paths[std::next(matches.begin())->second], ". Say with --root where the paths start.");
}

}  // namespace swaflow::detail
