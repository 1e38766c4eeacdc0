#include <swaflow/datasets/storage/raw_pairs.hpp>

#include <swaflow/datasets/storage/archive.hpp>
#include <swaflow/datasets/storage/file_type.hpp>
#include <swaflow/datasets/storage/path_text.hpp>
#include <swaflow/datasets/tables/words.hpp>

namespace swaflow::detail {
namespace {

std::uint64_t hash_of_stem(std::string_view path) { return hash_text(path.substr(0, path.rfind('.'))); }

bool is_raw(const std::string& path) { return type_of_name(path).codec == Codec::raw; }

}  // namespace

RawPairs::RawPairs(const std::vector<std::string>& paths, const WalkFilter& filter) {
  for (const std::string& path : paths) add(path, filter);
}

void RawPairs::add(const std::string& path, const WalkFilter& filter) {
  if (!among(extension_of(path), ".jpg .jpeg .heic .heif .hif")) return;
  if (filter.reason_to_skip(path, path.rfind('/') + 1, false).empty()) stems_.insert(hash_of_stem(path));
}

bool RawPairs::contains(const std::string& path) const { return stems_.contains(hash_of_stem(path)) && is_raw(path); }

bool RawPairs::in_folder(const std::string& path, const WalkFilter& filter) {
  if (!is_listed_ && is_raw(path)) {
    const std::string folder = path.substr(0, path.rfind('/') + 1);
    for (Listing listing(folder); !listing.empty();) add(folder + listing.pop().name, filter);
    is_listed_ = true;
  }
  return contains(path);
}

bool RawPairs::in_archive(const std::string& archive, const std::string& path, const WalkFilter& filter) {
  if (!is_listed_ && is_raw(path)) {
    for (Archive headers(archive); const auto member = headers.next();) add(archive + '/' + member->name, filter);
    is_listed_ = true;
  }
  return contains(path);
}

}  // namespace swaflow::detail
