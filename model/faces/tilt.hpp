#pragma once

#include <optional>

#include <swaflow/model/faces/photo.hpp>

namespace swaflow::faces {

/// The angle within about 36 degrees of the box's at which the face's two halves mirror each other, if there is a clear
/// one. The cascade has no landmarks, and YuNet's follow only a fraction of a tilt.
std::optional<float> tilt_by_symmetry(const Photo& photo, const cv::RotatedRect& box);

}  // namespace swaflow::faces
