#pragma once

#include <swaflow/model/faces/tracker.hpp>

namespace swaflow {

/// What tracking needs of a video's frame and of one face in it, in the field `appearance_field`.
struct FrameAppearance {
  faces::Appearance frame{}, face{};
};

inline constexpr const char* appearance_field = "frame_appearance";

}  // namespace swaflow
