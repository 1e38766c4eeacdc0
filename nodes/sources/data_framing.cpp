#include <swaflow/nodes/sources/data_framing.hpp>

#include <format>

#include <swaflow/datasets/codecs/decode.hpp>
#include <swaflow/datasets/layouts/entry_reader.hpp>
#include <swaflow/datasets/layouts/video_frames.hpp>
#include <swaflow/model/faces/search.hpp>
#include <swaflow/nodes/faces/crash_guard.hpp>
#include <swaflow/nodes/sample.hpp>

namespace swaflow {
namespace {

constexpr std::size_t sample_size = 100;
/// With no face in so many images, they are not of faces. It is also how many are read at once.
constexpr std::size_t patience = 12;
/// In face heights.
constexpr double loosest_crop = 2.5;
/// A JPEG is decoded at about this side. A file or an image that is larger than these even so is no face crop.
constexpr int decoded_side = 256;
constexpr std::uint64_t max_file_bytes = 16 << 20;
constexpr std::uint64_t max_memory = 128 << 20;

/// Bad images are left out here, and reported when the source reads them.
std::vector<ImageFile> read_all(std::span<const Catalog::Entry* const> entries, MemberReader& members,
                                FrameReader& frames) {
  std::vector<ImageFile> files;
  for (const Catalog::Entry* entry : entries) try {
      ImageFile file{.page = entry->page, .pixels = entry->pixels};
      if (const auto time = split_frame(entry->record.name).time; time && file.pixels.empty()) {
        file.pixels = frames.read(entry->file, entry->member, *time);
      }
      if (file.pixels.empty()) {
        file.content = entry->member.empty() ? read_image_file(entry->file, max_file_bytes)
                                             : members.read(entry->file, entry->member);
      }
      if (file.content.size() <= max_file_bytes) files.push_back(std::move(file));
    } catch (const BadItem& bad) {
      // Otherwise the framing would depend on a passing fault.
      if (entry->record.status == "ok" && failed_outside_file({.status = bad.status(), .error = bad.what()})) {
        throw Error(entry->file, ": ", bad.what(), " Check the drive, then run the same command again.");
      }
    }
  return files;
}

/// Empty for a bad image.
cv::Mat pixels_of(const ImageFile& file) try {
  if (!file.pixels.empty()) return file.pixels;
  const DecodeOptions options{.page = file.page, .at_least = decoded_side};
  return read_header(file.content, options).memory > max_memory ? cv::Mat() : decode(file.content, options).pixels;
} catch (const BadItem&) {
  return {};
}

/// The sink's crash guard does not exist yet, and every rerun would die on the same image.
bool can_decode(std::span<const ImageFile> files, const std::stop_token& stop) try {
  try_in_child(stop, [&] { std::ranges::for_each(files, pixels_of); });
  return true;
} catch (const BadItem&) {
  return false;
}

double median(std::vector<Framing>& framings, double Framing::* field) {
  const auto middle = framings.begin() + std::ssize(framings) / 2;
  std::ranges::nth_element(framings, middle, {}, field);
  return std::round((*middle).*field * 100) / 100;
}

}  // namespace

Framing measure_data_framing(const Catalog& catalog, const Context& context) {
  if (catalog.format == "ferplus" || catalog.format == "fer2013") return {};
  const auto detector = faces::find_detector("yunet").load();
  MemberReader members;
  FrameReader frames;
  std::vector<Framing> framings;
  const std::size_t count = std::min(sample_size, catalog.entries.size());
  std::vector<const Catalog::Entry*> sample(count);
  for (std::size_t i = 0; i < count; ++i) sample[i] = &catalog.entries[i * catalog.entries.size() / count];
  for (std::size_t first = 0; first < count && (first == 0 || !framings.empty()); first += patience) {
    const auto files = read_all(std::span(sample).subspan(first, std::min(patience, count - first)), members, frames);
    const bool all_safe = can_decode(files, context.stop_token());
    for (const ImageFile& file : files) {
      if (!all_safe && !can_decode({&file, 1}, context.stop_token())) continue;
      const cv::Mat pixels = pixels_of(file);
      if (pixels.empty()) continue;
      if (const auto framing = faces::measure_framing(*detector, pixels)) framings.push_back(*framing);
    }
  }
  if (2 * framings.size() < count) return {};
  const Framing framing{median(framings, &Framing::scale), median(framings, &Framing::shift_x),
                        median(framings, &Framing::shift_y)};
  context.note(std::format("Framing, measured on {} faces: an image is {:.2f} times as high as its face.",
                           framings.size(), framing.scale));
  if (framing.scale > loosest_crop) {
    context.warn("These look like photos, not face crops. To cut the faces out, add --detector yunet.");
  }
  return framing;
}

}  // namespace swaflow
