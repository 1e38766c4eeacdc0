#include <fcntl.h>
#include <sys/stat.h>
#include <xxhash.h>

#include <format>

#include <swaflow/core/random.hpp>
#include <swaflow/datasets/layouts/entry_reader.hpp>
#include <swaflow/datasets/layouts/remote_entries.hpp>

namespace swaflow {
namespace {

constexpr std::uint64_t block_size = 16 << 10;
constexpr std::uint64_t most_blocks = 64;

/// Unfinished shards hold a hash of this text, so it must stay as it is.
std::uint64_t key_of_labels(const Catalog::Entry& entry) {
  const Record& record = entry.record;
  std::string text = std::format("{} {} {} {} {} {} {} {}", entry.split, record.name, record.label, record.box.x,
                                 record.box.y, record.box.width, record.box.height, record.rotation);
  for (const float votes : record.votes) text += std::format(" {}", votes);
  return key_of(text);
}

/// A URL has no copies on other machines, so its version will do.
std::uint64_t hash_content(const Catalog::Entry& entry, const detail::UrlStatuses& urls) {
  if (const auto url = urls.find(entry.file.native()); url != urls.end()) {
    return Random(url->second.size, url->second.modified)();
  }
  if (entry.record.status != "ok" || !fs::is_regular_file(entry.file)) return 0;
  const File file(entry.file, O_RDONLY);
  const std::uint64_t size = file.size();
  std::uint64_t hash = size;
  std::vector<std::byte> block;
  for (std::uint64_t offset = 0; offset < size; offset += std::max(block_size, size / most_blocks)) {
    block.resize(std::min(block_size, size - offset));
    file.read_at(offset, block);
    hash = XXH3_64bits_withSeed(block.data(), block.size(), hash);
  }
  if (entry.member.empty()) return hash;
  Walker walker({entry.file}, {.read_members = false});
  while (const auto member = walker.next())
    hash = Random(hash, member->size.value_or(0), member->modified.value_or(0))();
  return hash;
}

}  // namespace

std::uint64_t fingerprint(const Catalog& catalog) {
  std::uint64_t sum = key_of(join(catalog.classes));
  const detail::UrlStatuses urls = detail::url_statuses(catalog);
  for (const Catalog::Entry& entry : catalog.entries) {
    struct stat file{};
    if (const auto url = urls.find(entry.file.native()); url != urls.end()) {
      file.st_size = static_cast<off_t>(url->second.size);
      file.st_mtime = url->second.modified;
    } else if (!entry.file.empty() && ::stat(entry.file.c_str(), &file) != 0 && entry.record.status == "ok") {
      throw source_lost(entry.file);
    }
    sum = Random(sum, key_of_labels(entry), file.st_size, file.st_mtime, hash_pixels(entry.pixels))();
  }
  return sum;
}

std::uint64_t content_fingerprint(const Catalog& catalog) {
  std::uint64_t sum = key_of(join(catalog.classes));
  const detail::UrlStatuses urls = detail::url_statuses(catalog);
  fs::path previous;
  for (const Catalog::Entry& entry : catalog.entries) {
    const bool is_new = entry.file != previous && entry.record.status == "ok";
    if (is_new) previous = entry.file;
    sum = Random(sum, key_of_labels(entry), is_new ? hash_content(entry, urls) : 0, hash_pixels(entry.pixels))();
  }
  return sum;
}

}  // namespace swaflow
