#include <swaflow/datasets/video/live_photos.hpp>

#include <algorithm>
#include <array>

#include <swaflow/core/url.hpp>
#include <swaflow/datasets/storage/file_type.hpp>
#include <swaflow/datasets/storage/path_text.hpp>
#include <swaflow/datasets/storage/skip_rules.hpp>
#include <swaflow/datasets/storage/storage.hpp>

namespace swaflow {
namespace {

/// A clip lasts about three seconds.
constexpr Milliseconds longest_clip = 4000;
constexpr std::array still_extensions{".HEIC", ".JPG", ".JPEG", ".heic", ".jpg", ".jpeg"};

bool exists(const std::string& path) try {
  return detail::status_of(path).type == FileStatus::Type::file;
} catch (const BadItem&) {
  return false;
}

}  // namespace

bool LivePhotos::is_clip(const WalkEntry& entry, const VideoReader& video) {
  const std::string extension = detail::extension_of(entry.name);
  const bool is_short = video.duration() && video.duration() <= longest_clip;
  if (!video.has_live_photo_tag() && !(extension == ".mov" && is_short)) return false;
  const std::string stem = entry.name.substr(0, entry.name.size() - extension.size());
  return std::ranges::any_of(still_extensions, [&](const char* ending) { return is_walked(stem + ending, entry); });
}

bool LivePhotos::is_walked(const std::string& still, const WalkEntry& clip) {
  if (detail::matches_any(exclude_patterns_, still)) return false;
  if (inputs_.contains(clip.name)) return inputs_.contains(still);
  // A list names single addresses, and no other may be asked for.
  if (clip.archive.empty()) return (clip.seen || !is_url(still)) && exists(still);
  // The still may come later, or belong to another part.
  if (archive_ != clip.archive) {
    members_.clear();
    Walker walker({clip.archive}, {.read_members = false});
    while (const auto member = walker.next()) members_.insert(hash_text(member->name));
    archive_ = clip.archive;
  }
  return members_.contains(hash_text(still));
}

}  // namespace swaflow
