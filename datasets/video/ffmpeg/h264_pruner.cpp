#include <swaflow/datasets/video/ffmpeg/h264_pruner.hpp>

#include <algorithm>
#include <ranges>

namespace swaflow::ffmpeg::h264 {
namespace {

struct Frame {
  /// Its place in the group.
  std::size_t packet = 0;
  int number = 0;
  /// Frames are shown in this order.
  std::int64_t order = 0;
};

/// The frames that a decoder keeps for prediction (ITU-T H.264, 8.2.4 and 8.2.5). Those from before the group's
/// keyframe are missing, and would come last in any list.
class ReferenceBuffer {
 public:
  /// Takes the next frame. Returns the packets of the frames in its lists.
  std::vector<std::size_t> add(std::size_t packet, std::span<const Slice> slices) {
    const Slice& first = slices.front();
    if (first.is_idr) frames_.clear();
    if (!frames_.empty() &&
        first.frame_number != (frames_.front().number + 1) % (1 << first.sequence.frame_number_bits)) {
      throw Unsupported();
    }
    const Frame frame{packet, first.frame_number, order_of(first)};
    std::vector<std::size_t> sources;
    for (const Slice& slice : slices) {
      if (slice.frame_number != first.frame_number || slice.order != first.order) throw Unsupported();
      for (const int list : {0, 1}) {
        for (const Frame& source : members(slice, list, frame.order)) sources.push_back(source.packet);
      }
    }
    if (first.is_reference) keep(frame, first);
    return sources;
  }

 private:
  /// The value with the slice's low bits that is nearest to the last reference's.
  [[nodiscard]] std::int64_t order_of(const Slice& slice) const {
    if (frames_.empty()) return slice.order;
    const std::int64_t last = frames_.front().order;
    if (slice.sequence.order_bits == 0) return last + 1;
    const std::int64_t period = std::int64_t{1} << slice.sequence.order_bits;
    const std::int64_t step = (slice.order - last) & (period - 1);
    return last + (step > period / 2 ? step - period : step);
  }

  /// May give more frames than the list has, but never fewer.
  [[nodiscard]] std::vector<Frame> members(const Slice& slice, int which, std::int64_t order) const {
    const ReferenceList& list = slice.lists[which];
    if (list.size == 0) return {};
    std::vector<Frame> frames = frames_;
    std::size_t count = list.size - list.first.size();
    if (slice.lists[1].size > 0) {
      // A B slice's first list begins with the nearest frames before it, and its second with those after it.
      const auto is_later = [&](const Frame& frame) { return frame.order > order; };
      std::ranges::sort(frames, {}, [&](const Frame& frame) {
        return std::pair(is_later(frame) == (which == 0), std::abs(frame.order - order));
      });
      // Where the two would be equal, the second swaps its first two frames.
      const bool may_swap = std::ranges::all_of(frames, is_later) || std::ranges::none_of(frames, is_later);
      if (which == 1 && may_swap) ++count;
    }
    const auto is_missing = [&](int number) { return std::ranges::count(frames, number, &Frame::number) == 0; };
    if (std::ranges::any_of(list.first, is_missing)) return frames;
    const auto rest = std::ranges::stable_partition(
        frames, [&](const Frame& frame) { return std::ranges::count(list.first, frame.number) > 0; });
    frames.resize(frames.size() - rest.size() + std::min(count, rest.size()));
    return frames;
  }

  void keep(const Frame& frame, const Slice& slice) {
    std::erase_if(frames_, [&](const Frame& old) { return std::ranges::count(slice.released, old.number) > 0; });
    frames_.insert(frames_.begin(), frame);
    frames_.resize(std::min(frames_.size(), slice.sequence.max_references));
  }

  /// The last to be decoded comes first, as in a P slice's list.
  std::vector<Frame> frames_;
};

std::vector<AccessUnit> parse(HeaderParser& parser, const Gop& gop) {
  if (!gop.is_whole()) throw Unsupported();
  std::vector<AccessUnit> units;
  for (const Packet& packet : gop.packets) {
    if (!packet.data || av_packet_get_side_data(packet.data.get(), AV_PKT_DATA_NEW_EXTRADATA, nullptr) != nullptr) {
      throw Unsupported();
    }
    units.push_back(parser.parse({packet.data->data, std::size_t(packet.data->size)}));
    if (units.back().slices.empty()) throw Unsupported();
  }
  return units;
}

std::vector<bool> needed_packets(const Gop& gop, std::span<const AccessUnit> units) {
  ReferenceBuffer buffer;
  std::vector<std::vector<std::size_t>> sources(units.size());
  for (std::size_t i = 0; i < units.size(); ++i) sources[i] = buffer.add(i, units[i].slices);
  std::vector<bool> needed(units.size());
  for (const std::size_t i : std::views::iota(std::size_t{0}, units.size()) | std::views::reverse) {
    if (gop.packets[i].is_wanted || gop.packets[i].is_key) needed[i] = true;
    if (!needed[i]) continue;
    for (const std::size_t source : sources[i]) needed[source] = true;
  }
  return needed;
}

/// The decoder gives no frame for it.
PacketPointer discarded_packet(Bytes bytes, const AVPacket& original) {
  PacketPointer packet = new_packet();
  if (av_new_packet(packet.get(), int(bytes.size())) < 0) throw std::bad_alloc();
  std::ranges::copy(bytes, packet->data);
  packet->pts = original.pts;
  packet->flags = AV_PKT_FLAG_DISCARD;
  return packet;
}

}  // namespace

Pruner::Pruner(const AVCodecParameters& codec) {
  try {
    parser_.emplace(Bytes(codec.extradata, codec.extradata_size));
  } catch (const Unsupported&) {
    parser_.reset();
  }
}

void Pruner::prune(Gop& gop) {
  if (!parser_) return;
  try {
    std::vector<AccessUnit> units = parse(*parser_, gop);
    const std::vector<bool> needed = needed_packets(gop, units);
    for (std::size_t i = 0; i < units.size(); ++i) {
      auto& [slices, kept] = units[i];
      // The decoder skips the frames that are no references.
      if (needed[i] || !slices.front().is_reference) continue;
      kept.push_back(slices.front().header);
      gop.packets[i].data = discarded_packet(parser_->join(kept), *gop.packets[i].data);
      gop.packets[i].is_pruned = true;
    }
  } catch (const Unsupported&) {
    parser_.reset();
  }
}

}  // namespace swaflow::ffmpeg::h264
