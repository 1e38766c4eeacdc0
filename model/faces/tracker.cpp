#include <swaflow/model/faces/tracker.hpp>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <format>
#include <sstream>

#include <opencv2/imgproc.hpp>

#include <swaflow/core/error.hpp>

namespace swaflow::faces {
namespace {

/// The pixels along a side of one of an appearance's that are averaged.
constexpr int oversampling = 8;

/// A frame whose correlation with the last is lower shows another view: the camera has moved far, or there is a cut.
constexpr double same_view_correlation = 0.6;
/// It is a cut if this fraction of the colours has changed too.
constexpr double cut_color_change = 0.3;
constexpr int color_levels = 6;

/// A track ends when its face has been missed for more milliseconds than this.
constexpr std::int64_t longest_absence = 2000;
/// How far a face may be from where it is expected, in its heights: at once, and with each second.
constexpr double reach = 0.75, reach_per_second = 4;
constexpr double max_size_ratio = 2;
/// The most that a face may differ from its track's, in mean levels of 255. It is less after an absence or in a new
/// view.
constexpr double max_difference = 30, max_doubtful_difference = 20;
/// This much difference counts as much as an offset of one face height.
constexpr double difference_per_height = 8;
/// In face heights: how far a head may hide another face, and how far that may then be from where it is expected.
constexpr double head_reach = 1.25, hidden_reach = 0.5;
constexpr double hidden_cost = 100;

cv::Mat as_image(const Appearance& appearance) {
  return cv::Mat(appearance.pixels, false).reshape(3, Appearance::side);
}

double difference(const Appearance& first, const Appearance& second) {
  return cv::norm(first.pixels, second.pixels, cv::NORM_L1) / double(first.pixels.size());
}

/// A little is added to both variances, so that two blank frames are alike.
double correlation(const Appearance& first, const Appearance& second) {
  constexpr double noise_variance = 16;
  const auto count = double(first.pixels.size());
  const double first_mean = cv::mean(first.pixels)[0], second_mean = cv::mean(second.pixels)[0];
  const auto covariance = [&](const Appearance& one, const Appearance& other, double means) {
    return as_image(one).dot(as_image(other)) / count - means + noise_variance;
  };
  return covariance(first, second, first_mean * second_mean) /
         std::sqrt(covariance(first, first, first_mean * first_mean) *
                   covariance(second, second, second_mean * second_mean));
}

/// Each pixel is shared among the eight bins around its colour, so that a small change moves little.
std::vector<double> color_histogram(const Appearance& appearance) {
  std::vector<double> bins(color_levels * color_levels * color_levels);
  for (std::size_t pixel = 0; pixel < appearance.pixels.size(); pixel += 3) {
    for (int corner = 0; corner < 8; ++corner) {
      int bin = 0;
      double weight = 1.0 / (Appearance::side * Appearance::side);
      for (int channel = 0; channel < 3; ++channel) {
        const double place = appearance.pixels[pixel + channel] * (color_levels - 1) / 256.0;
        const int level = int(place) + (corner >> channel & 1);
        bin = bin * color_levels + level;
        weight *= 1 - std::abs(place - level);
      }
      bins[bin] += weight;
    }
  }
  return bins;
}

double color_change(const Appearance& first, const Appearance& second) {
  return cv::norm(color_histogram(first), color_histogram(second), cv::NORM_L1) / 2;
}

cv::Point2d centre_of(cv::Rect box) { return cv::Point2d(box.tl() + box.br()) / 2; }

std::vector<bool> have_close_neighbours(std::span<const Observation> faces) {
  std::vector<bool> found;
  for (const Observation& face : faces) {
    found.push_back(std::ranges::any_of(faces, [&](const Observation& other) {
      return &other != &face && cv::norm(centre_of(other.box) - centre_of(face.box)) < head_reach * other.box.height;
    }));
  }
  return found;
}

std::ostream& operator<<(std::ostream& out, const Appearance& appearance) {
  for (const std::uint8_t value : appearance.pixels) out << std::format("{:02x}", value);
  return out;
}

std::istream& operator>>(std::istream& in, Appearance& appearance) {
  std::string hex;
  in >> hex;
  if (hex.size() != 2 * appearance.pixels.size()) in.setstate(std::ios::failbit);
  for (std::size_t i = 0; in && i < appearance.pixels.size(); ++i) {
    std::from_chars(&hex[2 * i], &hex[2 * i + 2], appearance.pixels[i], 16);
  }
  return in;
}

}  // namespace

Appearance Appearance::of(const cv::Mat& frame, cv::Rect region) {
  Appearance appearance;
  region &= cv::Rect({}, frame.size());
  if (region.empty()) return appearance;
  cv::Mat samples;
  cv::resize(frame(region), samples, {side * oversampling, side * oversampling}, 0, 0, cv::INTER_LINEAR);
  cv::resize(samples, cv::Mat(side, side, CV_8UC3, appearance.pixels.data()), {side, side}, 0, 0, cv::INTER_AREA);
  return appearance;
}

double Tracker::Track::cost(const Observation& face, std::int64_t now, bool is_doubtful) const {
  const auto [small, large] = std::minmax(box.height, face.box.height);
  if (large > max_size_ratio * small) return INFINITY;
  const double seconds = double(now - time) / 1000;
  const cv::Point2d moved = centre_of(face.box) - centre_of(box);
  const double offset = cv::norm(moved - cv::Point2d(velocity) * seconds) / large;
  // A face may also have stopped or turned back.
  if (std::min(offset, cv::norm(moved) / large) > reach + reach_per_second * seconds) return INFINITY;
  const double unlikeness = difference(appearance, face.appearance);
  if (unlikeness > (is_doubtful ? max_doubtful_difference : max_difference)) return INFINITY;
  return offset + unlikeness / difference_per_height;
}

/// Both are averages over the last few frames, so that a face that is half hidden in one changes them little.
void Tracker::Track::extend(const Observation& face, std::int64_t now) {
  const double seconds = double(std::max<std::int64_t>(now - time, 1)) / 1000;
  const cv::Point2d latest = (centre_of(face.box) - centre_of(box)) / seconds;
  velocity = frames == 1 ? latest : (cv::Point2d(velocity) + latest) / 2;
  std::ranges::transform(appearance.pixels, face.appearance.pixels, appearance.pixels.begin(),
                         [](int old, int added) { return (old + added) / 2; });
  box = face.box;
  time = now;
  ++frames;
}

std::vector<int> Tracker::add(std::int64_t time, const Appearance& frame, std::span<const Observation> faces) {
  const bool is_new_view = correlation(frame_, frame) < same_view_correlation;
  if (is_new_view && color_change(frame_, frame) > cut_color_change) tracks_.clear();
  std::erase_if(tracks_, [&](const Track& track) { return track.time < time_ && time - track.time > longest_absence; });

  const std::vector<bool> may_be_hidden = have_close_neighbours(faces);
  std::vector<std::tuple<double, std::size_t, std::size_t>> pairs;
  for (std::size_t track = 0; track < tracks_.size(); ++track) {
    for (std::size_t face = 0; face < faces.size(); ++face) {
      const double cost = tracks_[track].cost(faces[face], time, is_new_view || tracks_[track].time < time_);
      if (std::isfinite(cost)) pairs.emplace_back(cost, track, face);
      if (std::isfinite(cost) || is_new_view || !may_be_hidden[face]) continue;
      // A face that another half hides may look like anything, so its place alone decides, after all other matches.
      const double offset = tracks_[track].cost({faces[face].box, tracks_[track].appearance}, time, false);
      if (offset < hidden_reach) pairs.emplace_back(hidden_cost + offset, track, face);
    }
  }
  std::ranges::sort(pairs);
  constexpr int none = -1;
  std::vector<int> numbers(faces.size(), none);
  std::vector<bool> is_taken(tracks_.size());
  for (const auto& [cost, track, face] : pairs) {
    if (is_taken[track] || numbers[face] != none) continue;
    is_taken[track] = true;
    numbers[face] = tracks_[track].number;
    tracks_[track].extend(faces[face], time);
  }
  for (std::size_t face = 0; face < faces.size(); ++face) {
    if (numbers[face] != none) continue;
    numbers[face] = next_number_++;
    tracks_.push_back({numbers[face], time, 1, faces[face].box, {}, faces[face].appearance});
  }
  time_ = time;
  frame_ = frame;
  return numbers;
}

std::string Tracker::state() const {
  std::ostringstream out;
  out << std::format("{} {} {} ", next_number_, tracks_.size(), time_) << frame_;
  for (const auto& [number, time, frames, box, velocity, appearance] : tracks_) {
    out << std::format(" {} {} {} {} {} {} {} {} {} ", number, time, frames, box.x, box.y, box.width, box.height,
                       velocity.x, velocity.y)
        << appearance;
  }
  return out.str();
}

Tracker::Tracker(const std::string& state) {
  std::istringstream in(state);
  std::size_t count = 0;
  in >> next_number_ >> count >> time_ >> frame_;
  while (in && tracks_.size() < count) {
    auto& [number, time, frames, box, velocity, appearance] = tracks_.emplace_back();
    in >> number >> time >> frames >> box.x >> box.y >> box.width >> box.height >> velocity.x >> velocity.y >>
        appearance;
  }
  if (!in) throw Error("the saved state of a video's tracks is damaged. Add --overwrite to start again.");
}

}  // namespace swaflow::faces
