#include <swaflow/datasets/layouts/member_index.hpp>

#include <swaflow/datasets/layouts/entry_reader.hpp>
#include <swaflow/datasets/storage/archive.hpp>

namespace swaflow {

std::unordered_map<std::string, MemberIndex::Extent> MemberIndex::extents_in(const fs::path& path,
                                                                             const std::stop_token& stop) {
  std::unordered_map<std::string, Extent> extents;
  detail::Archive archive(path);
  // Of members with one name the last counts, as in a walk.
  for (auto member = archive.next(); member && member->offset && !stop.stop_requested(); member = archive.next()) {
    extents[member->name] = {*member->offset, member->size.value_or(0)};
  }
  return extents;
}

MemberIndex::MemberIndex(const Catalog& catalog, std::uint64_t max_bytes, const std::stop_token& stop)
    : catalog_(catalog), members_(catalog.entries.size()) {
  EntryReader reader;
  fs::path archive;
  std::unordered_map<std::string, Extent> extents;
  std::uint64_t held = 0;
  for (std::size_t i = 0; i < members_.size() && !stop.stop_requested(); ++i) {
    const Catalog::Entry& entry = catalog.entries[i];
    if (entry.member.empty() || entry.record.status != "ok") continue;
    if (entry.file != archive) {
      archive = entry.file;
      extents = extents_in(archive, stop);
    }
    if (const auto found = extents.find(entry.member); found != extents.end()) {
      members_[i] = found->second;
      continue;
    }
    try {
      held += members_[i].emplace<std::string>(reader.read(entry)).size();
    } catch (const BadItem& bad) {
      members_[i] = bad;
    }
    if (held > max_bytes) {
      throw Error(
          archive,
          ": a zip, a compressed archive or a Parquet file is shuffled in memory, and this data is past the limit of ",
          max_bytes >> 20, " MB. Unpack it, repack it as a plain tar, or pack it into shards.");
    }
  }
}

std::string MemberIndex::read(std::size_t entry) const {
  const auto& member = members_[entry];
  if (const auto* bad = std::get_if<BadItem>(&member)) throw BadItem(bad->status().c_str(), bad->what());
  if (const auto* held = std::get_if<std::string>(&member)) return *held;
  const auto [offset, size] = std::get<Extent>(member);
  const fs::path& archive = catalog_.entries[entry].file;
  std::string bytes(size, 0);
  try {
    if (detail::InputFile(archive).read_at(offset, bytes) == size) return bytes;
  } catch (const BadItem&) {
    throw source_lost(archive);
  }
  throw BadItem("truncated", "The archive ends inside this member.");
}

}  // namespace swaflow
