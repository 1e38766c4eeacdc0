#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// What a file is, by its first bytes or by its name.
namespace swaflow::detail {

enum class Codec { none, jpeg, png, tiff, heif, webp, jpeg2000, bmp, gif, netpbm, jpeg_xl, raw };

struct FileType {
  enum class Kind { unknown, image, video, archive, shard, unsupported, other };

  Kind kind = Kind::unknown;
  Codec codec = Codec::none;
  /// Why it is unsupported; or, for another file, what to count it under.
  std::string text{};
};

/// Enough of a file's start to tell its type.
inline constexpr std::size_t head_size = 4096;

FileType type_of_bytes(std::string_view bytes);
/// By the last part of a path.
FileType type_of_name(std::string_view name);
/// ".jpg", in lower case, or nothing.
std::string extension_of(std::string_view name);

/// The unsigned number of `size` bytes at `offset`. Bytes past the end count as 0.
std::uint32_t big_endian(std::string_view bytes, std::size_t offset, int size);
std::uint32_t little_endian(std::string_view bytes, std::size_t offset, int size);
/// The value of a tag in the first directory of a TIFF file or an EXIF block.
std::optional<std::uint32_t> tiff_tag(std::string_view tiff, int tag);

}  // namespace swaflow::detail
