#include <swaflow/nodes/sources/video_inputs.hpp>

#include <swaflow/datasets/storage/file_type.hpp>
#include <swaflow/datasets/storage/storage.hpp>

namespace swaflow {
namespace {

using Type = detail::FileType::Kind;

/// Each thread has room for one clip of up to this size, and there is room for one more to wait.
constexpr std::uint64_t clip_room = 32 << 20;
/// A compressed archive that is larger takes too long to list twice.
constexpr std::uint64_t largest_listed_archive = 64 << 20;

VideoOptions options_for(const Context& context, double fps) {
  const std::vector<const ReadsPixels*> readers = context.downstream().all<ReadsPixels>();
  VideoOptions options{.fps = fps, .threads = context.threads()};
  options.single_frames = readers.size() != 1 || !*readers.front()->takes_clips;
  if (!readers.empty()) options.max_pixels = readers.front()->max_megapixels * 1'000'000ULL;
  return options;
}

bool is_image(const VideoData& data) {
  std::string head(detail::head_size, 0);
  head.resize(data.read_at(0, head));
  return detail::type_of_bytes(head).kind == Type::image;
}

bool is_slow_to_list(const std::string& name) try {
  const std::string extension = detail::extension_of(name);
  if (detail::type_of_name(name).kind != Type::archive || extension == ".tar" || extension == ".zip") return false;
  return detail::status_of(name).size > largest_listed_archive;
} catch (const BadItem&) {
  return false;
}

}  // namespace

VideoInputs::VideoInputs(const Context& context, const Walk& walk)
    : context_(context),
      takes_videos_(walk.videos),
      options_(options_for(context, walk.fps)),
      live_photos_(walk.inputs, walk.exclude),
      members_(walk.walk_options().max_bytes),
      budget_(std::make_shared<MemoryBudget>((context.threads() + 1) * clip_room)) {}

VideoData VideoInputs::data_of(FileInput& input) {
  if (!input.member.empty()) return VideoData::of_bytes(members_.read(input.file.path, input.member));
  if (input.file.path.empty()) return VideoData::of_bytes(std::exchange(input.file.content, {}));
  // All of its clips have the size and time that it had before it was read.
  stat_entry(*input.entry);
  return VideoData::of_file(input.file.path);
}

std::unique_ptr<VideoReader> VideoInputs::open(FileInput& input) {
  if (!takes_videos_) {
    ++skipped_["video"];
    return nullptr;
  }
  const bool holds_image = detail::type_of_bytes(input.file.content).kind == Type::image;
  const VideoData data = holds_image ? VideoData() : data_of(input);
  if (holds_image || is_image(data)) {
    input.entry->is_video = false;
    return nullptr;
  }
  std::unique_ptr<VideoReader> video = open_video(data, options_);
  if (!live_photos_.is_clip(*input.entry, *video)) return video;
  ++skipped_["Live Photo clip"];
  return nullptr;
}

std::optional<FileInput> VideoInputs::take(FileInput input) {
  try {
    std::unique_ptr<VideoReader> video = open(input);
    if (!input.entry->is_video) return input;
    if (!video) return {};
    first_clip_ = video->next_clip();
    video_ = std::move(video);
    input_ = std::move(input);
    return {};
  } catch (const BadItem& bad) {
    input.entry->require_source(bad);
    input.file.record.status = bad.status();
    input.file.record.error = bad.what();
    return input;
  }
}

std::unique_ptr<VideoClip> VideoInputs::next_clip() {
  return first_clip_ ? std::move(first_clip_) : video_->next_clip();
}

Milliseconds VideoInputs::close() {
  const Milliseconds rest = next_clip()->start;
  video_.reset();
  return rest;
}

void VideoInputs::send_next(Output& out) {
  std::unique_ptr<VideoClip> clip = next_clip();
  if (clip->is_last) video_.reset();
  Origin origin = context_.origin(input_.index).part(clip->number);
  origin.tag = std::make_shared<ClipTag>(input_, *clip);
  if (options_.single_frames) {
    FileInput frame;
    try {
      clip->decode([&](VideoFrame decoded) { frame.file = image_file_of(input_.name, std::move(decoded)); });
    } catch (const BadItem& bad) {
      frame.file = image_file_of(input_.name, {clip->start, {}, bad.status(), bad.what()});
    }
    return send_input(std::move(frame), std::move(origin), out);
  }
  MemoryBudget::Reservation room = budget_->reserve(std::max(clip->bytes, clip_room), context_.stop_token());
  if (!room) return;
  ImageFile file;
  file.record.name = input_.name;
  file.fields[clip_field] = std::make_shared<PendingClip>(budget_, std::move(room), std::move(clip));
  out.push(std::move(file), std::move(origin));
}

bool finds_video(const Context& context, const Walk& walk, WalkOptions options) try {
  if (!walk.videos) return false;
  if (options.list == "-" || fs::is_other(options.list)) options.list.clear();
  options.skip = is_slow_to_list;
  options.wants_member = [](const WalkEntry& member) { return member.is_video; };
  VideoInputs videos(context, walk);
  Walker walker(walk.inputs, std::move(options));
  while (!videos.is_open() && !context.stop_token().stop_requested()) {
    std::optional<WalkEntry> entry = walker.next();
    if (!entry) break;
    if (!entry->is_video) continue;
    FileInput input;
    input.file.content = std::exchange(entry->bytes, {});
    if (entry->kind == WalkEntry::Kind::file) input.file.path = entry->name;
    input.entry = std::move(entry);
    videos.take(std::move(input));
  }
  return videos.is_open();
} catch (const Error&) {
  return false;  // The walk itself meets the fault, and reports it.
}

}  // namespace swaflow
