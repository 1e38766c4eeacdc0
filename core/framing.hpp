#pragma once

namespace swaflow {

/// How a data set frames its faces, relative to YuNet's box. Shards and models carry it; the defaults are FERPlus's.
struct Framing {
  /// The side of the square frame, in box heights.
  double scale = 1.02;
  /// The frame's centre less the box's centre, in sides of the frame.
  double shift_x = 0;
  double shift_y = -0.03;

  bool operator==(const Framing&) const = default;
};

}  // namespace swaflow
