#include <swaflow/datasets/storage/walker.hpp>

#include <dirent.h>

#include <algorithm>

#include <swaflow/datasets/storage/archive.hpp>
#include <swaflow/datasets/storage/file_type.hpp>
#include <swaflow/datasets/storage/path_list.hpp>
#include <swaflow/datasets/storage/path_text.hpp>
#include <swaflow/datasets/storage/skip_rules.hpp>
#include <swaflow/datasets/storage/visited_paths.hpp>
#include <swaflow/datasets/tables/words.hpp>

namespace swaflow {
namespace {

using namespace detail;
using Entry = Walker::Entry;
using Found = std::optional<Entry>;
using Type = FileType::Kind;

/// Some archives hold themselves.
constexpr int max_archive_depth = 4;
/// A million files may have a million extensions.
constexpr std::size_t most_extensions_counted = 30;

/// How a path came to be walked.
enum class Via { argument, list, folder };

Entry failure(std::string name, const BadItem& cause) {
  return {.kind = Entry::Kind::failure, .name = std::move(name), .status = cause.status(), .error = cause.what()};
}

std::string inside(const std::string& folder, std::string_view name) {
  return std::string(folder).append(folder.ends_with('/') ? "" : "/").append(name);
}

std::string_view last_part(std::string_view path) { return path.substr(path.rfind('/') + 1); }

FileType type_of_file(const std::string& path) {
  std::string head(head_size, 0);
  head.resize(InputFile(path).read_at(0, head));
  return type_of_bytes(head);
}

/// A folder or an archive that is being walked.
struct Level {
  std::string name;
  Listing listing{};
  std::pair<std::uint64_t, std::uint64_t> identity{};
  std::unique_ptr<Archive> archive{};
  /// Only its first bytes suggested an archive: it may be any compressed file.
  bool guessed = false;
};

}  // namespace

struct Walker::State {
  /// Last first.
  std::vector<std::string> inputs;
  WalkOptions options;
  std::optional<PathList> list{};
  bool started = false;
  std::vector<Level> levels{};
  std::map<std::string, std::uint64_t> skipped{};
  std::shared_ptr<SourceWatch> watch = std::make_shared<SourceWatch>();
  VisitedPaths visited{};

  [[nodiscard]] bool skips(const std::string& name) const { return options.skip && options.skip(name); }

  [[nodiscard]] bool is_output(const std::string& path) const {
    return is_own_name(last_part(path)) || std::ranges::any_of(options.exclude, [&](const fs::path& excluded) {
             return last_part(path) == last_part(excluded.native()) && resolved(path) == excluded;
           });
  }

  /// What to count the path under, if it is left out. Its parts from `first` on have yet to be checked.
  [[nodiscard]] std::string_view reason_to_skip(std::string_view path, std::size_t first, bool is_input) const {
    for (std::size_t end = 0; first < path.size(); first = end + 1) {
      end = std::min(path.find('/', first), path.size());
      const std::string_view upto = path.substr(0, end);
      if (matches_any(options.exclude_patterns, upto)) return "excluded";
      if ((!is_input || end == path.size()) && is_system_name(last_part(upto))) return "system";
      if (is_input || !options.skip_copies) continue;
      if (const std::string_view kind = kind_of_copies(upto); !kind.empty()) return kind;
    }
    return {};
  }

  Found count_skipped(const std::string& name, std::string_view kind) {
    if (options.counts && !options.counts(name)) return {};
    const bool has_room = skipped.size() < most_extensions_counted || !kind.starts_with('.');
    const bool counted_apart = has_room || skipped.contains(std::string(kind));
    ++skipped[std::string(counted_apart && !kind.empty() && is_utf8(kind) ? kind : "other")];
    return {};
  }

  void expect(const std::string& path) const {
    watch->expect(type_of_name(path).kind == Type::unknown ? inside(path, "") : path);
  }

  /// Looks at the list's folders while they are all still there.
  void start() {
    started = true;
    if (!list || options.list == "-" || !fs::is_regular_file(options.list)) return;
    for (PathList ahead(options.list); const auto path = ahead.next();) expect(*path);
  }

  Found enter_folder(const std::string& path, Via via) {
    if (!visited.add_folder(path, via == Via::argument)) return count_skipped(path, "repeated");
    const auto identity = status_of(path).identity;
    const auto same = std::ranges::find(levels, identity, &Level::identity);
    if (same != levels.end()) throw BadItem("unreadable", "This link leads back to a folder that holds it.");
    levels.push_back({.name = path, .listing = Listing(path), .identity = identity});
    // An unmounted drive leaves an empty folder.
    if (levels.back().listing.empty()) watch->require_source_of(inside(path, ""));
    return {};
  }

  Found visit_file(Entry entry, FileType type, Via via) {
    const std::string path = entry.name;
    const bool guessed = type.kind == Type::unknown;
    if (guessed) type = type_of_file(path);
    if (type.kind == Type::unsupported) throw BadItem("unsupported", type.text);
    if (type.kind == Type::shard) entry.kind = Entry::Kind::shard;
    if (type.kind == Type::unknown && via == Via::folder) return count_skipped(path, extension_of(path));
    if (type.kind != Type::archive) return entry;
    auto archive = std::make_unique<Archive>(path);
    archive->find_repeated_members(path);
    watch->add_success(path);
    levels.push_back({.name = path, .archive = std::move(archive), .guessed = guessed});
    return {};
  }

  /// Asks storage nothing about a file whose name and listed type say enough.
  Found visit_path(const std::string& path, unsigned char listed_type, Via via) {
    if (is_output(path)) return {};
    const auto type = type_of_name(path);
    // The folders above a named file may be excluded. Those above a named folder are where the user keeps things.
    const bool is_named_file = via != Via::folder && type.kind != Type::unknown;
    const auto reason = reason_to_skip(path, is_named_file ? 0 : path.rfind('/') + 1, via != Via::folder);
    if (!reason.empty()) return count_skipped(path, reason);
    const Entry entry{.name = path, .seen = via == Via::folder, .watch = watch};
    bool asked = false;
    try {
      const bool in_doubt = listed_type == DT_UNKNOWN || (listed_type == DT_LNK && type.kind != Type::image);
      if (listed_type == DT_DIR || (in_doubt && status_of(path).type == FileStatus::Type::folder)) {
        return enter_folder(path, via);
      }
      if (!visited.add_file(path, via != Via::folder)) return count_skipped(path, "repeated");
      if (type.kind == Type::other) return count_skipped(path, type.text);
      asked = true;
      return skips(path) ? Found() : visit_file(entry, type, via);
    } catch (const BadItem& cause) {
      if (is_transient_failure(cause.status(), cause.what())) require_source(entry, listed_type, via);
      return !asked && skips(path) ? Found() : failure(path, cause);
    }
  }

  /// An argument, or a folder that a listing showed, is a source in itself.
  void require_source(const Entry& entry, unsigned char listed_type, Via via) const {
    if (entry.seen) require_folder_of(entry.name);
    watch->require_source_of(inside(entry.name, ""));
    try {
      if (via == Via::argument || listed_type == DT_DIR) status_of(entry.name);
    } catch (const BadItem&) {
      throw source_lost(entry.name);
    }
  }

  void read_member(Archive& archive, const Archive::Member& member, std::string& bytes) const {
    bytes.reserve(member.size.value_or(0) + 1);
    archive.read(bytes, std::max(options.max_bytes, options.max_bytes + 1));
    if (bytes.size() > options.max_bytes) throw too_large(options.max_bytes);
  }

  Found open_member(Archive& archive, const Archive::Member& member, const std::string& name, FileType type) {
    if (member.encrypted) throw BadItem("unsupported", "The archive is encrypted. Repack it without a password.");
    if (!member.link.empty())
      throw BadItem("unsupported", "This member is a link. Repack with tar -h --hard-dereference.");
    if (type.kind == Type::shard) throw BadItem("unsupported", "A shard cannot be read inside an archive. Unpack it.");
    std::string bytes;
    const bool guessed = type.kind == Type::unknown;
    if (guessed) {
      archive.read(bytes, head_size);
      type = type_of_bytes(bytes);
    }
    if (type.kind == Type::unsupported) throw BadItem("unsupported", type.text);
    if (type.kind == Type::archive) {
      const auto depth = std::ranges::count_if(levels, [](const Level& level) { return level.archive != nullptr; });
      if (depth >= max_archive_depth)
        throw BadItem("unsupported", "Archives are read only ", depth, " deep. Unpack the outer one.");
      levels.push_back(
          {.name = name, .archive = std::make_unique<Archive>(archive, std::move(bytes)), .guessed = guessed});
      return {};
    }
    if (type.kind != Type::image) return count_skipped(name, extension_of(name));
    if (member.size > options.max_bytes) throw too_large(options.max_bytes);
    Entry entry{.kind = Entry::Kind::member,
                .name = name,
                .size = member.size,
                .modified = member.modified,
                .local_time = member.local_time};
    if (!options.read_members || (member.skippable && !wants(entry))) return entry;
    read_member(archive, member, bytes);
    entry.size = bytes.size();
    entry.bytes = std::move(bytes);
    return entry;
  }

  [[nodiscard]] bool wants(const Entry& member) const { return !options.wants_member || options.wants_member(member); }

  Found visit_member(Archive& archive, const Archive::Member& member) {
    const auto name = levels.back().name + '/' + member.name;
    const auto type = member.is_image ? FileType{Type::image} : type_of_name(member.name);
    const auto reason = reason_to_skip(name, levels.back().name.size() + 1, false);
    if (!reason.empty()) return count_skipped(name, reason);
    if (is_own_name(last_part(name))) return {};
    if (member.repeated) return count_skipped(name, "repeated");
    if (type.kind == Type::other) return count_skipped(name, type.text);
    try {
      return skips(name) ? Found() : open_member(archive, member, name, type);
    } catch (const BadItem& cause) {
      return failure(name, cause);
    }
  }

  /// An archive's damage is its last entry, so that its name among those done means that all of it is.
  Found leave() {
    const Level level = std::move(levels.back());
    levels.pop_back();
    if (!level.archive || !level.archive->damage()) return {};
    if (level.guessed && !level.archive->recognised()) return count_skipped(level.name, extension_of(level.name));
    return failure(level.name, *level.archive->damage());
  }

  Found step() {
    auto& level = levels.back();
    if (level.archive) {
      const auto member = level.archive->next();
      return member ? visit_member(*level.archive, *member) : leave();
    }
    if (level.listing.empty()) return leave();
    const auto [name, type] = level.listing.pop();
    return visit_path(inside(level.name, name), type, Via::folder);
  }
};

Walker::Walker(std::vector<std::string> inputs, WalkOptions options)
    : state_(std::make_unique<State>(std::move(inputs), std::move(options))) {
  for (const std::string& path : state_->inputs) {
    try {
      status_of(path);
    } catch (const BadItem& cause) {
      throw Error(path, ": ", cause.what(), " Check the path.");
    }
    state_->expect(path);
  }
  std::ranges::reverse(state_->inputs);
  for (auto& path : state_->options.exclude) path = resolved(path);
  if (!state_->options.list.empty()) state_->list.emplace(state_->options.list);
}

Walker::Walker(Walker&&) noexcept = default;
Walker& Walker::operator=(Walker&&) noexcept = default;
Walker::~Walker() = default;

std::optional<Entry> Walker::next() {
  State& state = *state_;
  if (!state.started) state.start();
  Found found;
  while (!found) {
    if (!state.levels.empty()) {
      found = state.step();
    } else if (!state.inputs.empty()) {
      const std::string path = std::move(state.inputs.back());
      state.inputs.pop_back();
      found = state.visit_path(path, DT_UNKNOWN, Via::argument);
    } else if (const auto path = state.list ? state.list->next() : std::nullopt) {
      state.expect(*path);
      // A list may be long, and each part of a job reads all of it. So a line that is named like an image is one.
      found = state.visit_path(*path, DT_LNK, Via::list);
    } else {
      break;
    }
  }
  return found;
}

const std::map<std::string, std::uint64_t>& Walker::skipped() const { return state_->skipped; }

}  // namespace swaflow
