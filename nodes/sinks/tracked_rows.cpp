#include <swaflow/nodes/sinks/tracked_rows.hpp>

#include <swaflow/datasets/video/frame_name.hpp>

namespace swaflow {

void TrackedRows::add(LabelRow row, const Annotation& face) {
  const bool is_tracked = face.fields.contains(appearance_field) && split_frame(row.record.name).time;
  if (!is_tracked || (!rows_.empty() && rows_.back().record.name != row.record.name)) flush();
  if (!is_tracked) return write_(row);
  const auto& appearance = face.field<FrameAppearance>(appearance_field);
  frame_ = appearance.frame;
  if (!row.record.box.empty()) faces_.push_back({row.record.box, appearance.face});
  rows_.push_back(std::move(row));
}

void TrackedRows::flush() {
  if (rows_.empty()) return;
  const Milliseconds time = *split_frame(rows_.front().record.name).time;
  const std::vector<int> tracks = tracker_.add(time, frame_, std::exchange(faces_, {}));
  auto track = tracks.begin();
  for (LabelRow& row : std::exchange(rows_, {})) {
    if (!row.record.box.empty()) row.track = *track++;
    write_(row);
  }
}

}  // namespace swaflow
