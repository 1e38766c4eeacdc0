#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace swaflow {

/// From a video's first frame.
using Milliseconds = std::int64_t;

/// "1.500"
std::string seconds_text(Milliseconds time);

/// What a video's frame is called in samples, shards and tables: "clip.mp4#t=1.500", as in a URL.
std::string frame_name(std::string_view video, Milliseconds time);

struct FrameName {
  /// The whole name, if it is not a frame's.
  std::string_view file;
  std::optional<Milliseconds> time{};

  auto operator<=>(const FrameName&) const = default;
};

/// Undoes `frame_name`. After a video's extension, the time may have any number of decimals.
FrameName split_frame(std::string_view name);

}  // namespace swaflow
