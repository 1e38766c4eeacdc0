#include <swaflow/datasets/video/ffmpeg/gop.hpp>

#include <algorithm>
#include <cmath>

namespace swaflow::ffmpeg {
namespace {

/// With no new frame for longer than this, the recording has a gap.
constexpr Milliseconds longest_frame = 10'000;
/// A group with more is given in pieces. The results of its frames are in memory together.
constexpr double most_sampled_frames = 320;
constexpr std::size_t most_packets = 20'000, packets_in_piece = 32;
constexpr std::uint64_t most_bytes = 128 << 20;
/// How many frames may precede a keyframe on screen and follow it in the file.
constexpr std::size_t most_leading_frames = 64;

}  // namespace

std::uint64_t Gop::bytes() const {
  std::uint64_t sum = 0;
  for (const Packet& packet : packets) sum += packet.data ? packet.data->size : 0;
  return sum;
}

void Gop::mark_wanted(const std::function<bool(Milliseconds, Milliseconds)>& wants) {
  const auto is_inside = [&](const Packet& packet) {
    return packet.is_shown && packet.time >= start && packet.time < end;
  };
  std::vector<Milliseconds> changes{end};
  for (const Packet& packet : packets) {
    if (is_inside(packet)) changes.push_back(packet.time);
  }
  std::ranges::sort(changes);
  for (Packet& packet : packets) {
    if (!packet.data) continue;
    packet.is_wanted = is_inside(packet) && wants(packet.time, *std::ranges::upper_bound(changes, packet.time));
  }
}

void Gop::drop_unwanted_tail() {
  while (!packets.empty() && !packets.back().is_wanted) packets.pop_back();
}

std::vector<Milliseconds> sample_times(double fps, Milliseconds from, Milliseconds until) {
  if (fps == 0) return from >= 0 && from < until ? std::vector{from} : std::vector<Milliseconds>();
  std::vector<Milliseconds> times;
  const auto end = double(std::min(until, from + longest_frame));
  for (auto tick = std::int64_t(double(std::max<Milliseconds>(from, 0)) * fps / 1000);; ++tick) {
    const double time = std::round(double(tick) * 1000 / fps);
    if (time >= end) return times;
    if (time >= double(from)) times.push_back(Milliseconds(time));
  }
}

const Packet* GopReader::peek(std::size_t ahead) {
  while (ahead_.size() <= ahead) {
    std::optional<Packet> packet = demuxer.next();
    if (!packet) return nullptr;
    ahead_.push_back(std::move(*packet));
  }
  return &ahead_[ahead];
}

bool GopReader::is_too_long(const Gop& gop, std::uint64_t bytes) const {
  if (bytes > most_bytes) return true;
  if (!gop.is_first_piece) return gop.packets.size() >= packets_in_piece;
  const double frames =
      fps_ == 0 ? double(gop.packets.size()) : double(gop.packets.back().time - gop.start) * fps_ / 1000;
  return frames > most_sampled_frames || gop.packets.size() > most_packets;
}

std::optional<Gop> GopReader::next() {
  if (!is_inside_) {
    if (peek(0) == nullptr) return {};
    start_ = std::max(start_, peek(0)->time);
  }
  Gop gop{.start = start_, .is_first_piece = !is_inside_};
  std::uint64_t bytes = 0;
  while (peek(0) != nullptr && !(is_inside_ && peek(0)->is_key)) {
    is_inside_ = true;
    const Packet& packet = gop.packets.emplace_back(std::move(ahead_.front()));
    ahead_.pop_front();
    if (packet.is_shown) shown_until_ = packet.shown_until;
    bytes += packet.data ? packet.data->size : 0;
    if (!is_too_long(gop, bytes)) continue;
    gop.is_last_piece = false;
    return gop;
  }
  close(gop);
  return gop;
}

void GopReader::close(Gop& gop) {
  is_inside_ = false;
  const Packet* key = peek(0);
  gop.end = std::max(gop.start, key != nullptr && key->is_shown ? key->time : shown_until_);
  start_ = gop.end;
  if (key == nullptr) return;
  const auto is_leading = [&](const Packet* packet) {
    return packet != nullptr && packet->data && !packet->is_key && packet->time < key->time;
  };
  std::size_t count = 1;
  while (count <= most_leading_frames && is_leading(peek(count))) ++count;
  if (count > 1) std::copy_n(ahead_.begin(), count, std::back_inserter(gop.packets));
}

}  // namespace swaflow::ffmpeg
