#include <swaflow/datasets/video/video.hpp>

#include <swaflow/core/install.hpp>
#include <swaflow/datasets/storage/storage.hpp>

namespace swaflow {

VideoData VideoData::of_file(const std::string& path) {
  const auto file = std::make_shared<detail::InputFile>(path);
  return {file->status().size,
          [file](std::uint64_t offset, std::span<char> out) { return file->read_at(offset, out); }};
}

VideoData VideoData::of_bytes(std::string bytes) {
  const auto shared = std::make_shared<const std::string>(std::move(bytes));
  return {shared->size(), [shared](std::uint64_t offset, std::span<char> out) {
            return shared->copy(out.data(), out.size(), std::min<std::uint64_t>(offset, shared->size()));
          }};
}

std::unique_ptr<VideoReader> open_video([[maybe_unused]] const VideoData& data,
                                        [[maybe_unused]] const VideoOptions& options) {
#ifdef SWAFLOW_VIDEO
  static const auto open =
      reinterpret_cast<decltype(&swaflow_open_video)>(module_symbol("ffmpeg", "swaflow_open_video"));
  return std::unique_ptr<VideoReader>(open(data, options));
#else
  throw BadItem("unsupported", "This build of swaflow reads no video. Build it with SWAFLOW_VIDEO=ON.");
#endif
}

}  // namespace swaflow
