#include <swaflow/datasets/layouts/source.hpp>

#include <algorithm>
#include <map>
#include <set>

#include <swaflow/datasets/layouts/entry_reader.hpp>
#include <swaflow/datasets/layouts/layouts.hpp>
#include <swaflow/datasets/layouts/remote_entries.hpp>
#include <swaflow/datasets/layouts/video_frames.hpp>
#include <swaflow/datasets/remote/paths.hpp>
#include <swaflow/datasets/remote/requests.hpp>
#include <swaflow/datasets/storage/archive.hpp>
#include <swaflow/datasets/storage/skip_rules.hpp>
#include <swaflow/datasets/tables/parquet.hpp>

namespace swaflow::detail {
namespace {

using Kind = Walker::Entry::Kind;
using Wanted = std::map<std::string, std::string*>;

constexpr std::string_view sidecar_extensions = ".csv .tsv .jsonl .json .txt .cls .npy .yaml .yml .names";
constexpr std::string_view videos_since_0_1 = ".ts .m2t .tod .dv .mxf";

std::string unpacked_path(const std::string& name) {
  const auto parts = pieces(name, "/");
  std::string path;
  for (std::size_t i = 0; i + 1 < parts.size(); ++i) {
    const auto stem = archive_stem(parts[i]);
    // Most archives wrap their contents in a folder of their own name.
    if (stem != parts[i + 1]) path.append(stem.value_or(parts[i])).push_back('/');
  }
  return parts.empty() ? path : path.append(parts.back());
}

/// By the rules that a walk applies to images.
bool is_skipped(const std::string& name, const std::vector<std::string>& exclude) {
  for (fs::path path = name; path.has_filename(); path = path.parent_path()) {
    if (is_system_name(path.filename().native()) || !kind_of_copies(path.native()).empty()) return true;
    if (matches_any(exclude, path.native())) return true;
  }
  return false;
}

/// A later member of the same name replaces an earlier one, as it does when unpacking.
void read_members(Archive& archive, const std::string& prefix, const Wanted& wanted) {
  while (const auto member = archive.next()) {
    const std::string name = prefix + member->name;
    if (const auto found = wanted.find(name); found != wanted.end()) {
      found->second->clear();
      archive.read(*found->second, default_max_bytes);
      if (found->second->size() == default_max_bytes) throw BadItem("too_large", name, " is too large to read here.");
    } else if (const auto below = wanted.lower_bound(name + '/');
               below != wanted.end() && below->first.starts_with(name + '/')) {
      Archive inner(archive, {});
      read_members(inner, name + '/', wanted);
    }
  }
}

void copy_status(const Walker::Entry& found, Catalog::Entry& entry) {
  if (found.is_video) {
    entry.record.status = "unsupported";
    entry.record.error = unread_video_error;
  }
  if (found.kind != Kind::failure) return;
  entry.record.status = found.status;
  entry.record.error = found.error;
  // What it holds is unknown, so the classes and splits would be too.
  if (failed_outside_file(entry.record) && (fs::exists(entry.file) || !fs::is_symlink(entry.file)))
    throw Error(found.name, ": ", found.error, " Make it readable, or leave it out with --exclude.");
}

}  // namespace

Source::Source(fs::path path, const CatalogOptions& options) : root(std::move(path)) {
  try {
    status_of(root);
  } catch (const BadItem& fault) {
    throw Error(root, ": ", fault.what(), " Check the path.");
  }
  const auto type = type_of_name(root.native()).kind;
  if (is_folder(root) || type == FileType::Kind::archive) {
    list(options);
    // A Parquet file without images may list them by their paths.
    is_table_ = images.empty() && is_parquet(root) && !is_folder(root);
    if (is_table_) sidecars.push_back({root.filename(), root.filename()});
  } else if (names_video(root.native())) {
    images.push_back(
        {.record = {.name = root.filename(), .status = "unsupported", .error = unread_video_error}, .file = root});
    paths.push_back(root.filename());
  } else if (type == FileType::Kind::other || type == FileType::Kind::unknown) {
    is_table_ = true;
    sidecars.push_back({root.filename(), root.filename()});
  } else {
    throw Error(root, ": this is not a data set. Give a folder, an archive or a table.");
  }
}

void Source::list(const CatalogOptions& options) {
  const auto prefix = (root / "").native().size();
  Catalog::Entry previous;
  const auto add_image = [&](const Walker::Entry& found) {
    if (found.name.size() < prefix)
      throw Error(root, ": ", found.error.empty() ? "this is not a folder." : found.error);
    Catalog::Entry entry{.record = {.name = found.name.substr(prefix)}, .file = found.name};
    if (!previous.member.empty() && found.name.starts_with(previous.file.native() + '/')) {
      entry.file = previous.file;
      entry.member = found.name.substr(entry.file.native().size() + 1);
      entry.position = previous.position + 1;
    } else if (found.kind != Kind::file) {
      locate(found.name, entry);
    }
    if (found.kind != Kind::file) previous = entry;

    copy_status(found, entry);
    images.push_back(std::move(entry));
  };
  std::set<std::string> names;
  const auto on_other_file = [&](const std::string& whole) {
    const std::string name = whole.substr(std::min(prefix, whole.size()));
    if (among(extension_of(name), sidecar_extensions) && !is_skipped(name, options.exclude)) {
      names.insert(name);
    } else if (options.lists_as_0_1 && type_of_name(name).codec == Codec::raw && !is_skipped(name, options.exclude)) {
      add_image({.kind = Kind::failure, .name = whole, .status = "unsupported", .error = "Its JPEG file is used."});
    } else {
      ++skipped;
    }
    return false;
  };
  Walker walker({root}, {.exclude_patterns = options.exclude, .read_members = false, .counts = on_other_file});
  while (const auto found = walker.next()) {
    const bool is_left_out = options.lists_as_0_1 && among(extension_of(found->name), videos_since_0_1);
    if (found->kind != Kind::shard && !is_left_out) add_image(*found);
  }
  for (const Catalog::Entry& image : images) paths.push_back(unpacked_path(image.record.name));
  for (const std::string& name : names) sidecars.push_back({name, unpacked_path(name)});
  for (std::size_t i = 0; i < paths.size(); ++i) image_at_.emplace(paths[i], i);
  for (std::size_t i = 0; i < sidecars.size(); ++i) sidecar_at_.emplace(sidecars[i].path, i);
}

const Catalog::Entry* Source::image(const std::string& path) const {
  const auto found = image_at_.find(path);
  return found == image_at_.end() ? nullptr : &images[found->second];
}

const SourceFile* Source::sidecar(const std::string& path) const {
  const auto found = sidecar_at_.find(path);
  return found == sidecar_at_.end() ? nullptr : &sidecars[found->second];
}

Catalog::Entry Source::entry(const std::string& path, std::string name) const {
  const Catalog::Entry* found = image(path);
  Catalog::Entry entry = found ? *found : Catalog::Entry{.file = below_root(root, path)};
  entry.record.name = std::move(name);
  if (!found && !find_status(entry.file)) mark_unreadable(entry.record, ENOENT);
  return entry;
}

const SourceFile* Source::find(const std::string& ending) const {
  const std::string below = '/' + ending;
  const SourceFile* nearest = nullptr;
  for (const SourceFile& file : sidecars) {
    if (file.path != ending && !file.path.ends_with(below)) continue;
    if (!nearest || file.path.size() < nearest->path.size()) nearest = &file;
  }
  return nearest;
}

bool Source::has_folder(const fs::path& path) const {
  const std::string prefix = path / "";
  const std::optional<FileStatus> status = find_status(below_root(root, path));
  return (status && status->type == FileStatus::Type::folder) ||
         std::ranges::any_of(paths, [&](const std::string& image) { return image.starts_with(prefix); });
}

std::vector<std::string> Source::read(const std::vector<const SourceFile*>& files) const {
  std::vector<std::string> texts(files.size());
  std::map<fs::path, Wanted> archives;
  std::vector<std::pair<std::string*, const std::string*>> repeats;
  std::vector<std::size_t> plain;
  remote::StatusCache statuses;
  for (std::size_t i = 0; i < files.size(); ++i) {
    Catalog::Entry place;
    if (!locate(below_root(root, files[i]->name), place, statuses) || place.member.empty()) {
      plain.push_back(i);
    } else if (const auto [first, added] = archives[place.file].emplace(place.member, &texts[i]); !added) {
      repeats.emplace_back(&texts[i], first->second);
    }
  }
  const auto read_plain = [&](std::size_t i) {
    texts[plain[i]] = read_whole_file(below_root(root, files[plain[i]]->name));
  };
  remote::in_parallel(plain.size(), read_plain, is_url(root.native()) ? remote::requests_in_flight : 1);
  for (const auto& [path, wanted] : archives) {
    try {
      Archive archive(path);
      read_members(archive, "", wanted);
    } catch (const BadItem& bad) {
      throw Error(path, ": its labels cannot be read: ", bad.what());
    }
  }
  for (const auto& [repeat, first] : repeats) *repeat = *first;
  return texts;
}

CsvReader Source::table(const SourceFile& file, char delimiter) const {
  const fs::path path = is_table_ ? root : below_root(root, file.name);
  if (is_parquet(path)) return CsvReader(TextStream(path, parquet_as_csv(path)), ',');
  TextStream text = find_status(path) ? TextStream(path) : TextStream(path, std::move(read({&file}).front()));
  if (extension_of(file.path) == ".jsonl") return CsvReader::from_json_lines(std::move(text));
  return CsvReader(std::move(text), delimiter);
}

std::string folder_of(const std::string& path) { return path.substr(0, path.rfind('/') + 1); }

std::optional<std::string_view> archive_stem(std::string_view name) {
  if (name.find('.') == std::string_view::npos || type_of_name(name).kind != FileType::Kind::archive) return {};
  name = name.substr(0, name.rfind('.'));
  return extension_of(name) == ".tar" ? name.substr(0, name.rfind('.')) : name;
}

bool locate(const std::string& path, Catalog::Entry& entry) {
  if (is_url(path)) return locate_url(path, entry, [](const std::string& url) { return find_status(url); });
  for (auto end = path.size(); end != 0 && end != std::string::npos; end = path.rfind('/', end - 1)) {
    std::error_code ignored;
    const auto status = fs::status(path.substr(0, end), ignored);
    if (!fs::exists(status)) continue;
    if (fs::is_directory(status)) return false;
    entry.file = path.substr(0, end);
    entry.member = path.substr(std::min(end + 1, path.size()));
    return true;
  }
  return false;
}

}  // namespace swaflow::detail
