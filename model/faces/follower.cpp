#include <swaflow/model/faces/follower.hpp>

#include <algorithm>

#include <opencv2/imgproc.hpp>

#include <swaflow/model/faces/proposals.hpp>

namespace swaflow::faces {
namespace {

/// The milliseconds between searches: at least this many for a small change, and at most this many without any.
constexpr std::int64_t shortest_interval = 200, longest_interval = 2000;
/// The smallest face that a search finds is about two pixels of the thumbnail high.
constexpr float thumbnail_side = 128;
/// Noise and compression change a pixel of the thumbnail by less.
constexpr int changed_level = 20;
/// With this fraction of the thumbnail changed, as at a cut, the search does not wait.
constexpr double large_change = 0.25;
/// Changes within a box of this many times a face's own are that head's.
constexpr float head_scale = 1.6F;
/// A close-up that is further off centre than this, in face heights, gives a less exact box.
constexpr double centred_offset = 0.1;

cv::Mat thumbnail_of(const Photo& frame) {
  const cv::Size2f size = cv::Size2f(frame.size()) * (thumbnail_side / float(frame.longest_side()));
  return frame.resample({frame.centre(), cv::Size2f(frame.size()), 0}, {cvCeil(size.width), cvCeil(size.height)});
}

}  // namespace

Found Follower::find(Detector& detector, Photo& frame, std::int64_t time, const SearchOptions& options) {
  const cv::Mat thumbnail = thumbnail_of(frame);
  const bool may_follow = !found_.is_crop && thumbnail.size() == searched_.size();
  if (may_follow && time - searched_at_ < longest_interval && !is_search_due(thumbnail, frame.size(), time) &&
      follow(detector, frame, options.min_score)) {
    return found_;
  }
  found_ = search(detector, frame, options);
  searched_at_ = time;
  searched_ = thumbnail;
  return found_;
}

bool Follower::follow(Detector& detector, const Photo& frame, float min_score) {
  std::vector<Face>& faces = found_.faces;
  for (Face& face : faces) {
    std::optional<Face> seen = redetect(detector, frame, face);
    if (seen && cv::norm(seen->box.center - face.box.center) > centred_offset * face.box.size.height) {
      seen = redetect(detector, frame, *seen);
    }
    if (!seen || seen->score < min_score) return false;
    face = *seen;
  }
  if (faces.empty()) return true;
  const cv::Point2f rightward = from_frame({{}, {2, 2}, -float(faces.front().rotation)}, {2, 2}, {2, 1});
  std::ranges::sort(faces, {}, [&](const Face& face) { return face.box.center.dot(rightward); });
  return without_duplicates(faces).size() == faces.size();
}

bool Follower::is_search_due(const cv::Mat& thumbnail, cv::Size frame, std::int64_t time) const {
  cv::Mat difference;
  cv::absdiff(thumbnail, searched_, difference);
  const float scale = float(thumbnail.cols) / float(frame.width);
  for (const Face& face : found_.faces) {
    const cv::RotatedRect head(face.box.center * scale, face.box.size * (scale * head_scale), face.box.angle);
    cv::rectangle(difference, head.boundingRect(), cv::Scalar(), cv::FILLED);
  }
  const int changed = cv::countNonZero(difference.reshape(1) > changed_level);
  if (changed > large_change * double(difference.total() * difference.channels())) return true;
  return changed > 0 && time - searched_at_ >= shortest_interval;
}

}  // namespace swaflow::faces
