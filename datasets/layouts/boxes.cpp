#include <swaflow/datasets/layouts/boxes.hpp>

#include <algorithm>

#include <swaflow/datasets/layouts/entry_reader.hpp>
#include <swaflow/datasets/layouts/layouts.hpp>
#include <swaflow/datasets/layouts/video_frames.hpp>

namespace swaflow::detail {
namespace {

constexpr double largest_coordinate = 1e7;
/// Detectors' boxes reach a little past the image.
constexpr float overhang = 1.1F;
/// No face is this few pixels wide.
constexpr float largest_fraction = 2;
constexpr std::size_t images_checked = 20;

class ImageSizes {
 public:
  /// Empty for a bad file.
  cv::Size2f of(const Catalog::Entry& entry) {
    const bool is_video = is_whole_video(entry) || split_frame(entry.record.name).time;
    return is_video ? frames_.of(entry.file, entry.member) : image_size(images_, entry);
  }

 private:
  EntryReader images_;
  FrameSizes frames_;
};

/// All boxes lie in the first 100 pixels, and the images are of another size.
bool may_be_percent(const Catalog& catalog, float reach) {
  if (reach > 100 * overhang) return false;
  ImageSizes sizes;
  return std::ranges::any_of(
      std::span(catalog.entries).first(std::min(images_checked, catalog.entries.size())),
      [&](const Catalog::Entry& entry) {
        const cv::Size2f size = sizes.of(entry);
        const cv::Point2f corner = entry.record.box.br();
        const bool overflows = corner.x > size.width * overhang || corner.y > size.height * overhang;
        return !size.empty() && (overflows || std::min(size.width, size.height) > 100 * overhang);
      });
}

std::string find_unit(const Catalog& catalog, const fs::path& table) {
  std::size_t boxes = 0;
  std::size_t tiny = 0;
  float reach = 0;
  for (const Catalog::Entry& entry : catalog.entries) {
    const cv::Rect2f& box = entry.record.box;
    if (box.empty()) continue;
    ++boxes;
    tiny += std::max({box.x, box.y, box.width, box.height}) < largest_fraction;
    reach = std::max({reach, box.br().x, box.br().y});
  }
  if (boxes > 0 && tiny == boxes) return "fractions";
  if (boxes == 0 || (tiny == 0 && !may_be_percent(catalog, reach))) return "pixels";
  throw Error(table, ": its boxes may be in pixels, or in ", tiny > 0 ? "fractions" : "percent",
              " of each image. Add --boxes pixels or --boxes ", tiny > 0 ? "fractions" : "percent", ".");
}

}  // namespace

std::optional<BoxColumns> BoxColumns::in(const CsvReader::Row& header) {
  using Names = std::array<const char*, 4>;
  constexpr const char* widths = "width w boxwidth bboxwidth boxw bboxw";
  constexpr const char* heights = "height h boxheight bboxheight boxh bboxh";
  // Beside corners, a width and a height are the image's.
  constexpr std::array forms{
      std::pair{Form::corners, Names{"xmin x1 left", "ymin y1 top", "xmax x2 right", "ymax y2 bottom"}},
      std::pair{Form::corner_and_size, Names{"x left xmin boxx bboxx", "y top ymin boxy bboxy", widths, heights}},
      std::pair{Form::centre_and_size,
                Names{"cx xcenter xcentre centerx", "cy ycenter ycentre centery", widths, heights}}};
  // x3 belongs to a list of landmarks.
  if (std::ranges::count(header, "x3", plain_name) > 0) return {};
  for (const auto& [form, names] : forms) {
    BoxColumns found;
    found.form_ = form;
    std::ranges::transform(names, found.columns_.begin(), [&](const char* words) {
      return std::ranges::find_if(header, [&](const auto& name) { return among(plain_name(name), words); }) -
             header.begin();
    });
    if (std::ranges::max(found.columns_) < header.size()) return found;
  }
  return {};
}

cv::Rect2f BoxColumns::read(const CsvReader& csv) const {
  const auto missing = std::ranges::count_if(columns_, [&](std::size_t column) { return is_missing(csv[column]); });
  if (missing == std::ssize(columns_)) return {};
  std::array<float, 4> values{};
  for (std::size_t i = 0; i < values.size() && missing == 0; ++i) {
    const double value = csv.number(columns_[i]);
    if (std::abs(value) > largest_coordinate)
      throw csv.error("the ", csv.header()[columns_[i]], " ", value, " is out of range.");
    values[i] = static_cast<float>(value);
  }
  cv::Rect2f box(values[0], values[1], values[2], values[3]);
  if (form_ == Form::corners) box = {box.x, box.y, box.width - box.x, box.height - box.y};
  if (form_ == Form::centre_and_size) box -= cv::Point2f(box.width / 2, box.height / 2);
  if (box.empty())
    throw csv.error(
        "a box needs all four numbers and a size over 0, or none of them. To ignore the boxes, add --boxes none.");
  return box;
}

void boxes_to_pixels(Catalog& catalog, const std::string& unit, const fs::path& table) {
  const std::string found = unit == "auto" ? find_unit(catalog, table) : unit;
  if (found == "pixels") return;
  catalog.notes.push_back(cat("The boxes are read as ", found, " of each image."));
  const float whole = found == "percent" ? 100 : 1;
  ImageSizes sizes;
  for (Catalog::Entry& entry : catalog.entries) {
    cv::Rect2f& box = entry.record.box;
    if (box.empty()) continue;
    const cv::Size2f scale = sizes.of(entry) / whole;
    box = {box.x * scale.width, box.y * scale.height, box.width * scale.width, box.height * scale.height};
  }
}

}  // namespace swaflow::detail
