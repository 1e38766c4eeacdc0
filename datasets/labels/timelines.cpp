#include <swaflow/datasets/labels/timelines.hpp>

#include <algorithm>
#include <format>

#include <swaflow/datasets/storage/path_text.hpp>

namespace swaflow {
namespace {

// How much the report shows.
constexpr std::size_t most_videos = 40, most_tracks = 30;
constexpr std::int64_t most_bins = 400;
/// A track whose face has been away this long has ended, and may give its place to a new one.
constexpr Milliseconds ended_after = 3000;
constexpr int no_track = -1, no_label = -1;

/// "1:05.5" or "1:01:05"
std::string clock_text(Milliseconds time) {
  constexpr Milliseconds second = 1000, minute = 60 * second, hour = 60 * minute;
  time += 50;  // To the nearest tenth of a second.
  const Milliseconds seconds = time % minute / second;
  if (time >= hour) return std::format("{}:{:02}:{:02}", time / hour, time % hour / minute, seconds);
  return std::format("{}:{:02}.{}", time / minute, seconds, time % second / 100);
}

}  // namespace

Json Timelines::summarize(const LabelRow& row, const FrameName& frame, const std::string& path) const {
  const std::uint64_t key = hash_text(frame.file);
  Json summary{{"v", key}, {"t", *frame.time}};
  if (row.track) summary["track"] = *row.track;
  const auto video = std::ranges::find(shown_, key, &Video::key);
  const bool is_new_video = video == shown_.end();
  if (is_new_video && shown_.size() == most_videos) return summary;
  if (is_new_video) summary["path"] = path;
  if (!row.track || !row.thumbnail) return summary;
  const bool is_new_track = is_new_video || *row.track >= counts_.at(key).tracks;
  if (is_new_track || (video->tracks.contains(*row.track) && video->tracks.at(*row.track).image.empty())) {
    summary["image"] = row.thumbnail();
  }
  return summary;
}

bool Timelines::add_failure(const Json& summary) { return !std::exchange(counts_[summary.at("v")].has_failed, true); }

void Timelines::add_row(const Json& summary, int label) {
  const std::uint64_t key = summary.at("v");
  const Milliseconds time = summary.at("t");
  const int number = summary.value("track", no_track);
  Counts& counts = counts_[key];
  const bool is_new_frame = std::exchange(counts.last_frame, time) != time;
  const bool is_new_track = number >= counts.tracks;
  frames_ += is_new_frame ? 1 : 0;
  tracks_ += is_new_track ? 1 : 0;
  counts.tracks = std::max(counts.tracks, number + 1);

  auto video = std::ranges::find(shown_, key, &Video::key);
  if (video == shown_.end()) {
    if (!summary.contains("path") || shown_.size() == most_videos) return;
    video = shown_.insert(video, {key, summary.at("path")});
  }
  video->frames += is_new_frame ? 1 : 0;
  if (number == no_track) return;
  video->add(time, number, is_new_track, label);
  if (summary.contains("image") && video->tracks.contains(number)) video->tracks[number].image = summary.at("image");
}

void Timelines::Video::add(Milliseconds time, int number, bool is_new, int label) {
  for (; time / bin_width >= most_bins; bin_width *= 2) {
    for (auto& [other, track] : tracks) {
      for (const auto& [place, count] : std::exchange(track.counts, {})) {
        track.counts[{place.first / 2, place.second}] += count;
      }
    }
  }
  if (is_new && tracks.size() == most_tracks) {
    const auto has_ended = [&](const Track& track) { return time - track.last > ended_after; };
    const auto shortest = std::ranges::min_element(
        tracks, {}, [&](const auto& track) { return std::pair(!has_ended(track.second), track.second.frames); });
    if (!has_ended(shortest->second)) return;
    tracks.erase(shortest);
  }
  if (is_new) tracks[number].first = time;
  if (!tracks.contains(number)) return;
  Track& track = tracks[number];
  track.last = time;
  ++track.frames;
  ++track.counts[{time / bin_width, label}];
}

/// Each bin shows its commonest label, and neighbours with the same one make one bar.
Json Timelines::Video::bars(const Track& track, Milliseconds step, Milliseconds length) const {
  std::map<std::int64_t, std::pair<std::uint32_t, int>> commonest;
  for (const auto& [place, count] : track.counts) {
    if (count > commonest[place.first].first) commonest[place.first] = {count, place.second};
  }
  struct Bar {
    Milliseconds from, until;
    int label;
  };
  std::vector<Bar> merged;
  for (const auto& [bin, winner] : commonest) {
    const Milliseconds from = std::max(bin * bin_width, track.first);
    const bool adjoins = !merged.empty() && from <= merged.back().until;
    if (adjoins) merged.back().until = from;
    if (!adjoins || merged.back().label != winner.second) merged.push_back({from, from, winner.second});
    merged.back().until = std::min((bin + 1) * bin_width, track.last) + step;
  }
  Json all = Json::array();
  for (const auto& [from, until, label] : merged) {
    all.push_back({{"x", double(from) / double(length)},
                   {"width", double(until - from) / double(length)},
                   {"class", label},
                   {"labelled", label != no_label},
                   {"span", cat(clock_text(from), " to ", clock_text(until))}});
  }
  return all;
}

Json Timelines::page() const {
  Json videos = Json::array();
  for (const Video& video : shown_) {
    const Counts& counts = counts_.at(video.key);
    const Milliseconds step =
        std::max<Milliseconds>(1, counts.last_frame / std::max<Milliseconds>(1, video.frames - 1));
    const Milliseconds length = counts.last_frame + step;
    Json tracks = Json::array();
    for (const auto& [number, track] : video.tracks) {
      tracks.push_back({{"number", number}, {"image", track.image}, {"bars", video.bars(track, step, length)}});
    }
    videos.push_back({{"path", video.path},
                      {"frames", video.frames},
                      {"length", clock_text(length)},
                      {"track_count", counts.tracks},
                      {"tracks", std::move(tracks)}});
  }
  return videos;
}

}  // namespace swaflow
