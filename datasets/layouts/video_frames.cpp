#include <swaflow/datasets/layouts/video_frames.hpp>

#include <swaflow/datasets/layouts/entry_reader.hpp>
#include <swaflow/datasets/layouts/layouts.hpp>
#include <swaflow/datasets/storage/file_type.hpp>
#include <swaflow/datasets/video/live_photos.hpp>

namespace swaflow {
namespace {

std::unique_ptr<VideoReader> open_entry(const fs::path& file, const std::string& member, MemberReader& members,
                                        const VideoOptions& options) try {
  return open_video(member.empty() ? VideoData::of_file(file) : VideoData::of_bytes(members.read(file, member)),
                    options);
} catch (const BadItem& bad) {
  if (failed_outside_file({.status = bad.status(), .error = bad.what()})) throw source_lost(file);
  throw;
}

WalkEntry walk_entry_of(const Catalog::Entry& entry) {
  if (entry.member.empty()) return {.name = entry.file};
  return {.kind = WalkEntry::Kind::member, .name = cat(entry.file, '/', entry.member), .archive = entry.file};
}

Catalog::Entry with_status(Catalog::Entry entry, std::string status, std::string error) {
  entry.record.status = std::move(status);
  entry.record.error = std::move(error);
  return entry;
}

}  // namespace

bool names_video(std::string_view name) {
  return detail::type_of_name(name).kind == detail::FileType::Kind::video || detail::extension_of(name) == ".ts";
}

bool is_whole_video(const Catalog::Entry& entry) {
  const std::string& name = entry.member.empty() ? entry.file.native() : entry.member;
  if (entry.record.status != "ok") return entry.record.error == unread_video_error;
  return names_video(name) && !split_frame(entry.record.name).time;
}

void expand_videos(Catalog& catalog, double fps, const CatalogOptions& options) {
  // A table that lists a clip wants it.
  const bool skips_live_photos = catalog.format == "folder";
  LivePhotos live_photos({}, options.exclude);
  MemberReader members;
  std::vector<Catalog::Entry> entries;
  std::size_t videos = 0;
  std::size_t clips = 0;
  for (Catalog::Entry& entry : catalog.entries) {
    if (!is_whole_video(entry)) {
      entries.push_back(std::move(entry));
      continue;
    }
    if (options.stop.stop_requested()) throw Error("stopped while listing the videos' frames. Nothing was written.");
    try {
      const auto video = open_entry(entry.file, entry.member, members, {.fps = fps});
      if (skips_live_photos && live_photos.is_clip(walk_entry_of(entry), *video)) {
        ++clips;
        continue;
      }
      for (VideoFrame& frame : video->list_frames()) {
        entries.push_back(with_status(entry, std::move(frame.status), std::move(frame.error)));
        entries.back().record.name = frame_name(entry.record.name, frame.time);
      }
      ++videos;
    } catch (const BadItem& bad) {
      entries.push_back(with_status(entry, bad.status(), bad.what()));
    }
  }
  catalog.entries = std::move(entries);
  detail::apply_limit(catalog, options);
  if (videos > 0) catalog.notes.push_back(cat("Videos whose frames are among the images: ", videos, "."));
  if (clips > 0) catalog.notes.push_back(cat("Clips of Live Photos are left out: ", clips, "."));
}

cv::Mat FrameReader::read(const fs::path& file, const std::string& member, Milliseconds time) {
  if (!video_ || open_ != std::pair(file, member)) {
    video_.reset();
    video_ = open_entry(file, member, members_, {.threads = threads_});
    open_ = {file, member};
  }
  return video_->frame_at(time);
}

cv::Size FrameSizes::of(const fs::path& file, const std::string& member) try {
  const auto [known, added] = sizes_.try_emplace({file, member});
  cv::Size& size = known->second;
  if (!added) return size;
  const auto video = open_entry(file, member, members_, {.single_frames = true});
  // The first frames may be damaged.
  for (auto clip = video->next_clip(); clip && size.empty(); clip = video->next_clip()) {
    clip->decode([&](const VideoFrame& frame) { size = frame.pixels.size(); });
  }
  return size;
} catch (const BadItem&) {
  return {};
}

}  // namespace swaflow
