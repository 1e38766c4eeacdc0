#pragma once

#include <map>

#include <swaflow/datasets/layouts/catalog.hpp>
#include <swaflow/datasets/storage/walker.hpp>
#include <swaflow/datasets/video/video.hpp>

namespace swaflow {

/// A catalog lists a video in a folder as `unsupported` with this error, until `expand_videos`.
inline constexpr const char* unread_video_error = "No frames are taken from this video.";

/// For a name that a user gives. A walk tells a .ts file by its content, since most are source code.
bool names_video(std::string_view name);
/// Whether the entry is a whole video, and not one of its frames.
bool is_whole_video(const Catalog::Entry& entry);

/// Replaces each video by its frames, which keep its label and its split. A Live Photo's clip is left out. It reads the
/// videos through, and decodes nothing. The options' `limit` then counts frames.
void expand_videos(Catalog& catalog, double fps, const CatalogOptions& options);

/// Reads the entries that are named as frames. It is quickest if a video's come together and in order.
class FrameReader {
 public:
  explicit FrameReader(int threads = 1) : threads_(threads) {}

  /// `member` is empty unless `file` is an archive. Throws as `VideoReader::frame_at` and `open_video` do.
  cv::Mat read(const fs::path& file, const std::string& member, Milliseconds time);

 private:
  int threads_;
  MemberReader members_;
  std::pair<fs::path, std::string> open_;
  std::unique_ptr<VideoReader> video_;
};

/// A video's frames are taken to have one size, so only one of them is decoded.
class FrameSizes {
 public:
  /// Empty for a bad video.
  cv::Size of(const fs::path& file, const std::string& member);

 private:
  std::map<std::pair<fs::path, std::string>, cv::Size> sizes_;
  MemberReader members_;
};

}  // namespace swaflow
