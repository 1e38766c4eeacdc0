#include <swaflow/datasets/shards/shard_file.hpp>

#include <fcntl.h>
#include <hdf5.h>
#include <xxhash.h>

#include <array>
#include <bit>
#include <cmath>
#include <iomanip>
#include <mutex>

#include <highfive/highfive.hpp>

#include <swaflow/core/error.hpp>
#include <swaflow/core/url.hpp>
#include <swaflow/datasets/part.hpp>
#include <swaflow/datasets/storage/storage.hpp>

namespace swaflow::detail {
namespace {

namespace h5 = HighFive;

constexpr std::uint64_t format_version = 1;
constexpr std::array<char, 8> magic{'S', 'W', 'A', 'S', 'H', 'A', 'R', 'D'};

/// Follows the HDF5 data, where HDF5 never looks. It lets the file be checked before HDF5 parses any of it.
struct Trailer {
  std::uint64_t pixels_offset = 0;
  std::uint64_t pixels_size = 0;
  /// Of the HDF5 data before and after the pixels.
  std::uint64_t checksum = 0;
  std::uint64_t version = format_version;
  std::array<char, 8> mark = magic;
};
static_assert(sizeof(Trailer) == 40 && std::endian::native == std::endian::little);

std::uint64_t checksum_of(std::string_view before, std::string_view after) {
  return XXH3_64bits_withSeed(after.data(), after.size(), XXH3_64bits(before.data(), before.size()));
}

/// Not every build of HDF5 has a lock of its own.
std::mutex hdf5_mutex;

/// A property that HighFive has no name for.
struct Property {
  herr_t (*set)(hid_t);
  void apply(hid_t list) const {
    if (set(list) < 0) throw h5::PropertyException("cannot set an HDF5 property");
  }
};
constexpr Property no_time_stamps{[](hid_t list) { return H5Pset_obj_track_times(list, false); }};
constexpr Property in_memory{[](hid_t list) { return H5Pset_fapl_core(list, 1 << 20, false); }};

/// Makes HDF5 read these bytes in place of a file. The callbacks keep it from copying them.
struct FileImage {
  std::span<char> bytes;
  void apply(hid_t list) const {
    H5FD_file_image_callbacks_t callbacks{
        .image_malloc = [](std::size_t, H5FD_file_image_op_t, void* image) { return image; },
        .image_memcpy = [](void* to, const void*, std::size_t, H5FD_file_image_op_t, void*) { return to; },
        .image_realloc = nullptr,
        .image_free = [](void*, H5FD_file_image_op_t, void*) { return herr_t{0}; },
        .udata_copy = [](void* image) { return image; },
        .udata_free = [](void*) { return herr_t{0}; },
        .udata = bytes.data()};
    if (H5Pset_file_image_callbacks(list, &callbacks) < 0 || H5Pset_file_image(list, bytes.data(), bytes.size()) < 0) {
      throw h5::PropertyException("cannot set an HDF5 file image");
    }
  }
};

/// The core driver first tries to open a file's name, which must therefore be no file's.
constexpr const char* name_in_memory = "/dev/null/shard";

template <class List>
List with(const Property& property) {
  List list;
  list.add(property);
  return list;
}

/// Calls `column(name, shape, field)` for each table, where `field(row, i)` is the i-th value of a row.
/// Writing and reading share this one description.
template <class Index, class Column>
void each_column(Index& index, Column column) {
  auto& records = index.records;
  auto& images = index.images;
  const auto rows = records.size();
  column("offset", {rows}, [&](auto row, auto) -> auto& { return images[row].offset; });
  column("shape", {rows, 3}, [&](auto row, auto i) -> auto& {
    return *std::array{&images[row].height, &images[row].width, &images[row].channels}[i];
  });
  column("checksum", {rows}, [&](auto row, auto) -> auto& { return images[row].checksum; });
  column("name", {rows}, [&](auto row, auto) -> auto& { return records[row].name; });
  column("label", {rows}, [&](auto row, auto) -> auto& { return records[row].label; });
  column("votes", {rows, index.info.classes.size()}, [&](auto row, auto i) -> auto& { return records[row].votes[i]; });
  column("hash", {rows}, [&](auto row, auto) -> auto& { return records[row].hash; });
  column("face", {rows}, [&](auto row, auto) -> auto& { return records[row].face; });
  column("box", {rows, 4}, [&](auto row, auto i) -> auto& {
    auto& box = records[row].box;
    return *std::array{&box.x, &box.y, &box.width, &box.height}[i];
  });
  column("score", {rows}, [&](auto row, auto) -> auto& { return records[row].score; });
  column("rotation", {rows}, [&](auto row, auto) -> auto& { return records[row].rotation; });
  column("status", {rows}, [&](auto row, auto) -> auto& { return records[row].status; });
  column("error", {rows}, [&](auto row, auto) -> auto& { return records[row].error; });
  if (!index.info.origin.contains(part_key)) return;
  column("place", {rows}, [&](auto row, auto) -> auto& { return images[row].place; });
}

using Shape = std::vector<std::size_t>;

std::size_t row_width(const Shape& shape) { return shape.size() > 1 ? shape[1] : 1; }

void write_attributes(h5::File& file, const ShardIndex& index) {
  const auto& [classes, framing, origin] = index.info;
  file.createAttribute("version", format_version);
  file.createAttribute("number", index.number);
  file.createAttribute("previous", index.previous);
  file.createAttribute("consumed", index.consumed);
  file.createAttribute("last", int{index.last});
  file.createAttribute("classes", classes);
  file.createAttribute("framing", std::array{framing.scale, framing.shift_x, framing.shift_y});
  auto group = file.createGroup("origin", with<h5::GroupCreateProps>(no_time_stamps));
  for (const auto& [key, setting] : origin) {
    if (setting.is_list || setting.words.size() != 1) {
      group.createAttribute(key, setting.words);
    } else {
      group.createAttribute(key, setting.words.front());
    }
  }
}

void read_attributes(const h5::File& file, ShardIndex& index) {
  file.getAttribute("number").read(index.number);
  file.getAttribute("previous").read(index.previous);
  file.getAttribute("consumed").read(index.consumed);
  index.last = file.getAttribute("last").read<int>() != 0;
  file.getAttribute("classes").read(index.info.classes);
  const auto framing = file.getAttribute("framing").read<std::array<double, 3>>();
  index.info.framing = {framing[0], framing[1], framing[2]};
  const auto group = file.getGroup("origin");
  for (const auto& key : group.listAttributeNames()) {
    const auto attribute = group.getAttribute(key);
    auto& setting = index.info.origin[key];
    if (attribute.getSpace().getNumberDimensions() == 0) {
      setting.words = {attribute.read<std::string>()};
    } else {
      attribute.read(setting.words);
      setting.is_list = !setting.words.empty();
    }
  }
}

/// The file is built in memory, because HDF5 does not recover from a failed write.
std::string build_image(ShardIndex index, std::span<const std::uint8_t> pixels, Trailer& trailer) {
  const std::scoped_lock lock(hdf5_mutex);
  auto access = with<h5::FileAccessProps>(in_memory);
  access.add(h5::FileVersionBounds(H5F_LIBVER_V18, H5F_LIBVER_V18));
  h5::File file(name_in_memory, h5::File::Truncate, with<h5::FileCreateProps>(no_time_stamps), access);
  const auto plain = with<h5::DataSetCreateProps>(no_time_stamps);
  write_attributes(file, index);

  for (auto& record : index.records) record.votes.resize(index.info.classes.size(), NAN);
  each_column(index, [&](const char* name, const Shape& shape, auto field) {
    using Value = std::remove_cvref_t<decltype(field(0UL, 0UL))>;
    std::vector<Value> values;
    for (std::size_t row = 0; row < shape[0]; ++row) {
      for (std::size_t i = 0; i < row_width(shape); ++i) values.push_back(field(row, i));
    }
    auto table = file.createDataSet<Value>(name, h5::DataSpace(shape), plain);
    if (!values.empty()) table.reshapeMemSpace({values.size()}).write(values);
  });

  auto stored = file.createDataSet<std::uint8_t>("pixels", h5::DataSpace(Shape{pixels.size()}), plain);
  if (!pixels.empty()) {
    stored.write_raw(pixels.data());
    trailer.pixels_offset = stored.getOffset();
    trailer.pixels_size = pixels.size();
  }
  file.flush();
  std::string image(std::max<ssize_t>(0, H5Fget_file_image(file.getId(), nullptr, 0)), 0);
  if (H5Fget_file_image(file.getId(), image.data(), image.size()) <= 0) throw h5::FileException("no HDF5 file image");
  return image;
}

Error damaged(const fs::path& path) {
  return Error(path, ": the shard is damaged. Copy it again, or pack the data again.");
}

/// Reads a URL as File does a file.
class RemoteShard {
 public:
  explicit RemoteShard(const fs::path& url) try : url_(url), file_(url) {
  } catch (const BadItem& fault) {
    throw Error(url, ": ", fault.what());
  }

  [[nodiscard]] const fs::path& path() const { return url_; }
  [[nodiscard]] std::uint64_t size() const { return file_.status().size; }
  void read_at(std::uint64_t offset, std::span<std::byte> bytes) {
    if (file_.read_at(offset, {reinterpret_cast<char*>(bytes.data()), bytes.size()}) < bytes.size())
      throw damaged(url_);
  }

 private:
  fs::path url_;
  InputFile file_;
};

Trailer read_trailer(auto& file) {
  const fs::path& path = file.path();
  Trailer trailer{.mark = {}};
  const auto size = file.size() - sizeof(trailer);
  if (file.size() >= sizeof(trailer)) file.read_at(size, std::as_writable_bytes(std::span(&trailer, 1)));
  if (trailer.mark != magic)
    throw Error(path, ": this is not a swaflow shard, or it is cut short. Make shards with 'swaflow pack'.");
  if (trailer.version != format_version) {
    throw Error(path, ": the shard has format version ", trailer.version, ", and this swaflow reads version ",
                format_version, ". Pack the data again.");
  }
  if (trailer.pixels_offset > size || trailer.pixels_size > size - trailer.pixels_offset ||
      (trailer.pixels_size == 0 && trailer.pixels_offset != 0)) {
    throw damaged(path);
  }
  return trailer;
}

/// Fills `image`, which is as long as the HDF5 data, except where the pixels are.
void read_around_pixels(auto& file, const Trailer& trailer, std::span<char> image) {
  const std::span before = image.first(trailer.pixels_offset);
  const std::span after = image.subspan(trailer.pixels_offset + trailer.pixels_size);
  file.read_at(0, std::as_writable_bytes(before));
  file.read_at(image.size() - after.size(), std::as_writable_bytes(after));
  const std::uint64_t checksum = checksum_of({before.data(), before.size()}, {after.data(), after.size()});
  if (checksum != trailer.checksum) throw damaged(file.path());
}

/// From memory, so that no thread waits for storage while it holds the lock.
void read_tables(const fs::path& path, std::span<char> image, ShardIndex& index) {
  const std::scoped_lock lock(hdf5_mutex);
  const h5::SilenceHDF5 silence;
  auto access = with<h5::FileAccessProps>(in_memory);
  access.add(FileImage{image});
  const h5::File file(name_in_memory, h5::File::ReadOnly, access);
  read_attributes(file, index);
  index.records.resize(file.getDataSet("label").getElementCount(),
                       {.votes = std::vector<float>(index.info.classes.size())});
  index.images.resize(index.records.size());
  each_column(index, [&](const char* name, const Shape& shape, auto field) {
    const auto table = file.getDataSet(name);
    if (table.getDimensions() != shape) throw damaged(path);
    const auto width = row_width(shape);
    std::vector<std::remove_cvref_t<decltype(field(0UL, 0UL))>> values(shape[0] * width);
    if (!values.empty()) table.reshapeMemSpace({values.size()}).read(values);
    for (std::size_t i = 0; i < values.size(); ++i) field(i / width, i % width) = std::move(values[i]);
  });
  for (auto& record : index.records) {
    if (!record.votes.empty() && std::isnan(record.votes.front())) record.votes = std::vector<float>();
  }
}

void require_intact(const fs::path& path, const cv::Mat& pixels, const StoredImage& image, const std::string& name) {
  if (hash_pixels(pixels) == image.checksum) return;
  throw Error(path, ": the pixels of ", name, " are damaged. Copy the shard again, or pack the data again.");
}

ShardIndex read_index(auto file) {
  const fs::path& path = file.path();
  const Trailer trailer = read_trailer(file);
  const std::size_t size = file.size() - sizeof(trailer);
  // The pages of the pixels are never touched, and so take no memory.
  const std::unique_ptr<char, void (*)(void*)> memory(static_cast<char*>(std::malloc(size)), std::free);
  if (!memory) throw std::bad_alloc();
  read_around_pixels(file, trailer, {memory.get(), size});
  ShardIndex index{.checksum = trailer.checksum, .pixels_offset = trailer.pixels_offset};
  try {
    read_tables(path, {memory.get(), size}, index);
  } catch (const h5::Exception& error) {
    throw Error(path, ": HDF5 cannot read the shard: ", error.what());
  }
  for (std::size_t row = 0; row < index.records.size(); ++row) {
    const auto& image = index.images[row];
    const int label = index.records[row].label;
    const bool sound = label >= -1 && label < std::ssize(index.info.classes) && image.height >= 0 && image.width >= 0 &&
                       (image.channels == 1 || image.channels == 3 || image.bytes() == 0) &&
                       image.offset <= trailer.pixels_size && image.bytes() <= trailer.pixels_size - image.offset;
    if (!sound) throw damaged(path);
  }
  return index;
}

}  // namespace

std::uint64_t write_shard(const fs::path& path, const ShardIndex& index, std::span<const std::uint8_t> pixels) {
  Trailer trailer;
  const std::string image = build_image(index, pixels, trailer);
  const std::string_view bytes = image;
  trailer.checksum =
      checksum_of(bytes.substr(0, trailer.pixels_offset), bytes.substr(trailer.pixels_offset + pixels.size()));
  AtomicFile out(path);
  out.file().write(bytes);
  out.file().write(std::as_bytes(std::span(&trailer, 1)));
  out.commit();
  return trailer.checksum;
}

ShardIndex read_shard_index(const fs::path& path) {
  return is_url(path.native()) ? read_index(RemoteShard(path)) : read_index(File(path, O_RDONLY | O_NONBLOCK));
}

void require_next_shard(const fs::path& path, const ShardIndex& index, const ShardIndex* before) {
  const auto expected = before != nullptr ? before->number + 1 : 0;
  if (index.number > expected && !(before != nullptr && before->last)) {
    throw Error(path.parent_path() / shard_name(expected),
                ": this shard is missing. Copy it back, or pack the data again.");
  }
  if (before != nullptr && index.previous != before->checksum) {
    throw Error(path,
                ": this shard was not packed with the one before it. Keep each split's shards in their own folder.");
  }
}

ShardIndex read_next_shard(const fs::path& path, const ShardIndex* before) {
  ShardIndex index = read_shard_index(path);
  require_next_shard(path, index, before);
  return index;
}

cv::Mat read_pixels(const File& file, const StoredImage& image, const std::string& name) {
  if (image.bytes() == 0) return {};
  cv::Mat pixels(image.height, image.width, CV_8UC(image.channels));
  file.read_at(image.offset, std::as_writable_bytes(std::span(pixels.data, image.bytes())));
  require_intact(file.path(), pixels, image, name);
  return pixels;
}

cv::Mat copy_pixels(const fs::path& path, std::string_view content, const StoredImage& image, const std::string& name) {
  if (image.bytes() == 0) return {};
  if (image.offset + image.bytes() > content.size()) throw damaged(path);
  cv::Mat pixels(image.height, image.width, CV_8UC(image.channels));
  content.copy(pixels.ptr<char>(), image.bytes(), image.offset);
  require_intact(path, pixels, image, name);
  return pixels;
}

std::string shard_name(std::uint64_t number) { return cat("shard-", std::setfill('0'), std::setw(6), number, ".h5"); }

}  // namespace swaflow::detail
