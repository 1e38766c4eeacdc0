#include <swaflow/datasets/storage/walker.hpp>

#include <dirent.h>

#include <algorithm>
#include <deque>

#include <swaflow/core/url.hpp>
#include <swaflow/datasets/remote/bucket_walk.hpp>
#include <swaflow/datasets/storage/archive_prefetcher.hpp>
#include <swaflow/datasets/storage/file_type.hpp>
#include <swaflow/datasets/storage/path_list.hpp>
#include <swaflow/datasets/storage/path_text.hpp>
#include <swaflow/datasets/storage/raw_pairs.hpp>
#include <swaflow/datasets/storage/skip_rules.hpp>
#include <swaflow/datasets/storage/visited_paths.hpp>

namespace swaflow {
namespace {

using namespace detail;
using Entry = Walker::Entry;
using Found = std::optional<Entry>;
using Type = FileType::Kind;

/// The search for archives to read ahead passes no more other files than this.
constexpr std::size_t most_entries_ahead = 4096;

/// How a path came to be walked.
enum class Via { argument, list, folder };

std::string inside(const std::string& folder, std::string_view name) {
  return std::string(folder).append(folder.ends_with('/') ? "" : "/").append(name);
}

/// A folder that is being walked.
struct Level {
  std::string name;
  Listing listing;
  std::pair<std::uint64_t, std::uint64_t> identity;
  RawPairs raw_pairs{};
};

/// An entry that has been found and not yet given.
struct Pending {
  Entry entry;
  Via via;
  /// It is an archive whose members are wanted.
  bool is_to_open = false;
  bool is_prefetched = false;
};

}  // namespace

struct Walker::State {
  /// Last first.
  std::vector<std::string> inputs;
  WalkOptions options;
  std::optional<PathList> list{};
  /// Its next line may be long in coming.
  bool list_is_stream = false;
  bool started = false;
  std::vector<Level> levels{};
  WalkFilter filter{options};
  std::shared_ptr<SourceWatch> watch = std::make_shared<SourceWatch>();
  VisitedPaths visited{};
  RawPairs named_pairs{inputs, filter};
  remote::BucketWalk bucket{};
  std::deque<Pending> pending{};
  /// The archive whose members come before all that is pending.
  std::unique_ptr<MemberWalker> members{};
  ArchivePrefetcher prefetcher{options};

  FileType type_of_file(const std::string& path) {
    if (const std::optional<std::string> fetched = bucket.head_of(path)) return type_of_bytes(*fetched);
    std::string head(head_size, 0);
    head.resize(InputFile(path).read_at(0, head));
    return type_of_bytes(head);
  }

  [[nodiscard]] bool is_output(const std::string& path) const {
    return is_own_name(last_part(path)) || std::ranges::any_of(options.exclude, [&](const fs::path& excluded) {
             return last_part(path) == last_part(excluded.native()) && resolved(path) == excluded;
           });
  }

  Found count_skipped(const std::string& name, std::string_view kind) {
    filter.count(name, kind);
    return {};
  }

  void expect(const std::string& path) const {
    watch->expect(type_of_name(path).kind == Type::unknown ? inside(path, "") : path);
  }

  /// Looks at the list's folders while they are all still there.
  void start() {
    started = true;
    if (is_url(options.list.native())) return;
    list_is_stream = list && (options.list == "-" || !fs::is_regular_file(options.list));
    if (!list || list_is_stream) return;
    for (PathList ahead(options.list); const auto path = ahead.next();) expect(*path);
  }

  Found enter_folder(const std::string& path, Via via) {
    if (!visited.add_folder(path, via == Via::argument)) return count_skipped(path, "repeated");
    if (is_url(path)) {
      levels.push_back({.name = path, .listing = bucket.list(path, levels.empty() ? path : levels.front().name)});
      return {};
    }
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
    if (type.kind == Type::unknown) type = type_of_file(path);
    if (type.kind == Type::unsupported) throw BadItem("unsupported", type.text);
    entry.is_video = type.kind == Type::video;
    if (type.kind == Type::shard) entry.kind = Entry::Kind::shard;
    if (type.kind == Type::unknown && via == Via::folder) return count_skipped(path, extension_of(path));
    if (type.kind == Type::archive) entry.kind = Entry::Kind::archive;
    return entry;
  }

  bool is_paired_raw(const std::string& path, Via via) {
    if (!options.skip_copies) return false;
    return via == Via::folder ? levels.back().raw_pairs.in_folder(path, filter) : named_pairs.contains(path);
  }

  /// Asks storage nothing about a file whose name and listed type say enough.
  Found visit_path(const std::string& path, unsigned char listed_type, Via via) {
    if (is_output(path)) return {};
    auto type = type_of_name(path);
    // Asking a web server about each line of a list, one after another, would take too long.
    if (via == Via::list && type.kind == Type::unknown && is_url(path) && !is_bucket_url(path)) type = {Type::image};
    // The folders above a named file may be excluded. Those above a named folder are where the user keeps things.
    const bool is_named_file = via != Via::folder && type.kind != Type::unknown;
    const auto reason = filter.reason_to_skip(path, is_named_file ? 0 : path.rfind('/') + 1, via != Via::folder);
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
      if (is_paired_raw(path, via)) return count_skipped(path, paired_raw);
      asked = true;
      return filter.skips(path) ? Found() : visit_file(entry, type, via);
    } catch (const BadItem& cause) {
      if (is_transient_failure(cause.status(), cause.what())) require_source(entry, listed_type, via);
      return !asked && filter.skips(path) ? Found() : failed_entry(path, cause);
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

  void add_path(const std::string& path, unsigned char listed_type, Via via) {
    Found found = visit_path(path, listed_type, via);
    if (!found) return;
    const bool is_to_open =
        found->kind == Entry::Kind::archive && (!options.wants_archive || options.wants_archive(path));
    pending.push_back({std::move(*found), via, is_to_open});
  }

  /// Visits one more path, unless that would wait for a line of the list without `may_wait`. False if it did not.
  bool step(bool may_wait) {
    if (!levels.empty() && levels.back().listing.empty()) {
      levels.pop_back();
    } else if (!levels.empty()) {
      const auto [name, type] = levels.back().listing.pop();
      add_path(inside(levels.back().name, name), type, Via::folder);
    } else if (!inputs.empty()) {
      const std::string path = std::move(inputs.back());
      inputs.pop_back();
      add_path(path, DT_UNKNOWN, Via::argument);
    } else if (const auto path = list && (may_wait || !list_is_stream) ? list->next() : std::nullopt) {
      expect(*path);
      // A list may be long, and each part of a job reads all of it. So a line that is named like an image is one.
      add_path(*path, DT_LNK, Via::list);
    } else {
      return false;
    }
    return true;
  }

  /// Finds the next archives and starts to read them. It does not pass one that has no room yet.
  void look_ahead() {
    while (!prefetcher.is_full()) {
      if (!pending.empty() && pending.back().is_to_open && !pending.back().is_prefetched) {
        if (!prefetcher.start(pending.back().entry.name)) return;
        pending.back().is_prefetched = true;
      } else if (pending.size() >= most_entries_ahead || !step(false)) {
        return;
      }
    }
  }

  void enter_archive(const Pending& archive) {
    const std::string& path = archive.entry.name;
    try {
      members = archive.is_prefetched ? prefetcher.take() : std::make_unique<MemberWalker>(path, options);
      watch->add_success(path);
    } catch (const BadItem& cause) {
      if (is_transient_failure(cause.status(), cause.what())) require_source(archive.entry, DT_REG, archive.via);
      pending.push_front({failed_entry(path, cause), archive.via});
      pending.front().entry.archive = path;
      prefetcher.release();
    }
    look_ahead();
  }

  Found next_member() {
    if (!members) return {};
    if (Found member = members->next()) return member;
    for (const auto& [kind, count] : members->skipped()) filter.add(kind, count);
    members.reset();
    prefetcher.release();
    return {};
  }
};

Walker::Walker(std::vector<std::string> inputs, WalkOptions options)
    : state_(std::make_unique<State>(std::move(inputs), std::move(options))) {
  for (std::string& path : state_->inputs) {
    path = without_secrets(path);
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
  while (true) {
    if (Found member = state.next_member()) return member;
    while (state.pending.empty()) {
      if (!state.step(true)) return {};
    }
    Pending next = std::move(state.pending.front());
    state.pending.pop_front();
    if (next.is_to_open) state.enter_archive(next);
    if (next.entry.kind != Entry::Kind::archive || state.options.wants_archive) return std::move(next.entry);
  }
}

const std::map<std::string, std::uint64_t>& Walker::skipped() const { return state_->filter.counts(); }

}  // namespace swaflow
