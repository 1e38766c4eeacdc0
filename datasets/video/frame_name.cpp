#include <swaflow/datasets/video/frame_name.hpp>

#include <charconv>
#include <cmath>
#include <format>

#include <swaflow/datasets/storage/file_type.hpp>

namespace swaflow {
namespace {

constexpr std::string_view time_mark = "#t=";
constexpr double latest_seconds = 1e10;

}  // namespace

std::string seconds_text(Milliseconds time) { return std::format("{}.{:03}", time / 1000, time % 1000); }

std::string frame_name(std::string_view video, Milliseconds time) {
  return std::string(video).append(time_mark).append(seconds_text(time));
}

FrameName split_frame(std::string_view name) {
  const std::size_t digits = name.find_last_not_of("0123456789.") + 1;
  if (!name.substr(0, digits).ends_with(time_mark)) return {name};
  const std::string_view file = name.substr(0, digits - time_mark.size());
  const std::string_view text = name.substr(digits);
  double seconds = 0;
  const auto [end, failure] = std::from_chars(text.begin(), text.end(), seconds);
  if (failure != std::errc{} || end != text.end() || seconds > latest_seconds) return {name};
  const Milliseconds time = std::llround(seconds * 1000);
  const bool is_frame = text == seconds_text(time) || detail::type_of_name(file).kind == detail::FileType::Kind::video;
  return is_frame ? FrameName{file, time} : FrameName{name};
}

}  // namespace swaflow
