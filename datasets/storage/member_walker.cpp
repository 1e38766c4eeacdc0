#include <swaflow/datasets/storage/member_walker.hpp>

#include <algorithm>
#include <utility>

#include <swaflow/datasets/storage/skip_rules.hpp>
#include <swaflow/datasets/tables/parquet.hpp>

namespace swaflow::detail {
namespace {

using Type = FileType::Kind;

/// Some archives hold themselves.
constexpr std::size_t max_archive_depth = 4;

}  // namespace

MemberWalker::MemberWalker(const std::string& path, const WalkOptions& options)
    : path_(path), options_(options), filter_(options) {
  auto archive = std::make_unique<Archive>(path);
  archive->find_repeated_members(path);
  levels_.push_back({path, std::move(archive), type_of_name(path).kind == Type::unknown});
}

void MemberWalker::read_ahead(std::uint64_t max_bytes, const std::stop_token& stop) {
  while (!levels_.empty() && bytes_ < max_bytes && !stop.stop_requested()) {
    if (const auto& member = peek(); member && member->size > max_bytes - bytes_) return;
    step();
  }
}

std::optional<WalkEntry> MemberWalker::next() {
  while (ready_.empty() && !levels_.empty()) step();
  if (ready_.empty()) return {};
  WalkEntry entry = std::move(ready_.front());
  ready_.pop_front();
  return entry;
}

const std::optional<Archive::Member>& MemberWalker::peek() {
  if (!upcoming_) upcoming_ = levels_.back().archive->next();
  return upcoming_;
}

void MemberWalker::step() {
  Found found = peek() ? visit(*std::exchange(upcoming_, {})) : leave();
  if (!found) return;
  found->archive = path_;
  bytes_ += sizeof(WalkEntry) + found->name.size() + path_.size() + found->bytes.capacity();
  ready_.push_back(std::move(*found));
}

MemberWalker::Found MemberWalker::visit(const Archive::Member& member) {
  const auto name = levels_.back().name + '/' + member.name;
  const auto type = member.is_image ? FileType{Type::image} : type_of_name(member.name);
  const auto reason = filter_.reason_to_skip(name, levels_.back().name.size() + 1, false);
  if (!reason.empty()) return count_skipped(name, reason);
  if (is_own_name(last_part(name))) return {};
  if (member.repeated) return count_skipped(name, "repeated");
  if (type.kind == Type::other) return count_skipped(name, type.text);
  try {
    if (options_.skip_copies && raw_pairs_.in_archive(path_, name, filter_)) return count_skipped(name, paired_raw);
    return filter_.skips(name) ? Found() : open(member, name, type);
  } catch (const BadItem& cause) {
    return failed_entry(name, cause);
  }
}

MemberWalker::Found MemberWalker::open(const Archive::Member& member, const std::string& name, FileType type) {
  if (member.encrypted) throw BadItem("unsupported", "The archive is encrypted. Repack it without a password.");
  if (!member.link.empty())
    throw BadItem("unsupported", "This member is a link. Repack with tar -h --hard-dereference.");
  if (type.kind == Type::shard) throw BadItem("unsupported", "A shard cannot be read inside an archive. Unpack it.");
  if (type.kind == Type::archive && is_parquet(name))
    throw BadItem("unsupported", "A Parquet file cannot be read inside an archive. Unpack it.");
  Archive& archive = *levels_.back().archive;
  std::string bytes;
  const bool guessed = type.kind == Type::unknown;
  if (guessed) {
    archive.read(bytes, head_size);
    type = type_of_bytes(bytes);
  }
  if (type.kind == Type::unsupported) throw BadItem("unsupported", type.text);
  if (type.kind == Type::archive) {
    if (levels_.size() >= max_archive_depth)
      throw BadItem("unsupported", "Archives are read only ", levels_.size(), " deep. Unpack the outer one.");
    levels_.push_back({name, std::make_unique<Archive>(archive, std::move(bytes)), guessed});
    return {};
  }
  if (type.kind != Type::image && type.kind != Type::video) return count_skipped(name, extension_of(name));
  if (member.size > options_.max_bytes) throw too_large(options_.max_bytes);
  WalkEntry entry{.kind = WalkEntry::Kind::member,
                  .name = name,
                  .size = member.size,
                  .modified = member.modified,
                  .local_time = member.local_time,
                  .is_video = type.kind == Type::video};
  if (!options_.read_members) return entry;
  if (member.skippable && options_.wants_member && !options_.wants_member(entry)) return entry;
  bytes.reserve(member.size.value_or(0) + 1);
  archive.read(bytes, std::max(options_.max_bytes, options_.max_bytes + 1));
  if (bytes.size() > options_.max_bytes) throw too_large(options_.max_bytes);
  entry.size = bytes.size();
  entry.bytes = std::move(bytes);
  return entry;
}

/// An archive's damage is its last entry, so that its name among those done means that all of it is.
MemberWalker::Found MemberWalker::leave() {
  const Level level = std::move(levels_.back());
  levels_.pop_back();
  if (!level.archive->damage()) return {};
  if (level.guessed && !level.archive->recognised()) return count_skipped(level.name, extension_of(level.name));
  return failed_entry(level.name, *level.archive->damage());
}

MemberWalker::Found MemberWalker::count_skipped(const std::string& name, std::string_view kind) {
  // No other part looks into an archive that this one has as a whole.
  if (options_.wants_archive) {
    filter_.add(kind, 1);
  } else {
    filter_.count(name, kind);
  }
  return {};
}

}  // namespace swaflow::detail
