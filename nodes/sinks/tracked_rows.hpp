#pragma once

#include <swaflow/datasets/labels/rows.hpp>
#include <swaflow/nodes/faces/frame_appearance.hpp>
#include <swaflow/nodes/sample.hpp>

namespace swaflow {

/// Gives the rows of one video their tracks. It holds a frame's rows until it has them all.
class TrackedRows {
 public:
  using Write = std::function<void(const LabelRow&)>;

  TrackedRows(faces::Tracker tracker, Write write) : tracker_(std::move(tracker)), write_(std::move(write)) {}

  /// The rows come in order of time.
  void add(LabelRow row, const Annotation& face);
  /// Writes the rows that it holds, since their frame has no more.
  void flush();
  [[nodiscard]] const faces::Tracker& tracker() const { return tracker_; }

 private:
  faces::Tracker tracker_;
  Write write_;
  std::vector<LabelRow> rows_;
  faces::Appearance frame_;
  /// Of the rows with a box.
  std::vector<faces::Observation> faces_;
};

}  // namespace swaflow
