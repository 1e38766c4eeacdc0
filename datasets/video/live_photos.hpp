#pragma once

#include <set>
#include <unordered_set>

#include <swaflow/datasets/storage/walker.hpp>
#include <swaflow/datasets/video/video.hpp>

namespace swaflow {

/// Tells a Live Photo's clip, which would count its still's faces again. That is a video beside a HEIC or JPEG file of
/// the same name, if Apple's tag marks it or it is a .mov file of a few seconds.
class LivePhotos {
 public:
  /// Those of the walk. A clip is an ordinary video if the walk leaves its still out.
  LivePhotos(const std::vector<std::string>& inputs, std::vector<std::string> exclude_patterns)
      : inputs_(inputs.begin(), inputs.end()), exclude_patterns_(std::move(exclude_patterns)) {}

  bool is_clip(const WalkEntry& entry, const VideoReader& video);

 private:
  bool is_walked(const std::string& still, const WalkEntry& clip);

  std::set<std::string> inputs_;
  std::vector<std::string> exclude_patterns_;
  /// The last archive that was listed, and the hashes of its members' names.
  std::string archive_;
  std::unordered_set<std::uint64_t> members_;
};

}  // namespace swaflow
