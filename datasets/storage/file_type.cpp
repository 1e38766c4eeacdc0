#include <swaflow/datasets/storage/file_type.hpp>

#include <array>

#include <swaflow/core/text.hpp>
#include <swaflow/datasets/tables/words.hpp>

namespace swaflow::detail {
namespace {

using namespace std::string_view_literals;
using Kind = FileType::Kind;

FileType image(Codec codec) { return {Kind::image, codec}; }

FileType unsupported(std::string_view what, std::string_view advice = "Export it as JPEG or PNG.") {
  return {Kind::unsupported, Codec::none, cat(what, " is not supported. ", advice)};
}
FileType pdf() { return unsupported("PDF", "Export its pages as images."); }
FileType video() {
  return {Kind::video, Codec::none, "Video is not one image. 'swaflow label' reads it, unless it has an image's name."};
}
FileType other_archive(std::string_view what) { return unsupported(what, "Repack it as tar or zip."); }

/// Most RAW formats are TIFF files whose first image is only a preview.
bool is_raw_tiff(std::string_view bytes) {
  constexpr int subfile_type = 254, width = 256, photometric = 262, make = 271, sub_directories = 330,
                dng_version = 50706;
  constexpr unsigned color_filter_array = 32803;
  const std::string_view mark = bytes.substr(std::min<std::size_t>(8, bytes.size()));
  const bool is_preview = tiff_tag(bytes, subfile_type) == 1U || !tiff_tag(bytes, width);
  return mark.starts_with("CR\2") || mark.starts_with("IIII") || tiff_tag(bytes, dng_version) ||
         tiff_tag(bytes, photometric) == color_filter_array ||
         (is_preview && tiff_tag(bytes, make) && tiff_tag(bytes, sub_directories));
}

/// MPEG-TS has no header, but each packet starts with the same byte.
bool is_transport_stream(std::string_view bytes) {
  constexpr std::size_t packet_size = 188, packets_checked = 8;
  std::size_t packets = 0;
  while (packets < packets_checked && big_endian(bytes, packets * packet_size, 1) == 'G') ++packets;
  return packets == packets_checked && bytes.find('\0') != std::string_view::npos;
}

FileType type_of_brand(std::string_view brand) {
  if (among(brand, "heic heix heim heis hevc hevx mif1 mif2 msf1 avif avis")) return image(Codec::heif);
  return brand == "crx " ? image(Codec::raw) : video();
}

}  // namespace

FileType type_of_bytes(std::string_view bytes) {
  const auto at = [&](std::size_t offset, auto... marks) {
    return offset <= bytes.size() && (bytes.substr(offset).starts_with(marks) || ...);
  };
  if (at(0, "\xff\xd8\xff")) return image(Codec::jpeg);
  if (at(0, "\x89PNG")) return image(Codec::png);
  if (at(257, "ustar")) return {Kind::archive};
  if (at(0, "II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv))
    return is_raw_tiff(bytes) ? image(Codec::raw) : image(Codec::tiff);
  if (at(4, "ftyp")) return type_of_brand(bytes.substr(8, 4));
  if (at(0, "RIFF") && at(8, "WEBP")) return image(Codec::webp);
  if (at(0, "\0\0\0\x0cjP  "sv, "\xff\x4f\xff\x51")) return image(Codec::jpeg2000);
  if (at(0, "GIF87a", "GIF89a")) return image(Codec::gif);
  if (at(0, "BM") && at(15, "\0\0\0"sv)) return image(Codec::bmp);
  if (at(0, "P5", "P6") && at(2, "\n", "\r", " ")) return image(Codec::netpbm);
  if (at(0, "PK\3\4", "\x1f\x8b", "\3757zXZ", "\x28\xb5\x2f\xfd", "BZh", "\x04\x22\x4d\x18", "LZIP"))
    return {Kind::archive};
  if (at(0, "IIRO", "IIRS", "MMOR", "IIU\0"sv, "FUJIFILMCCD", "FOVb", "\0MRM"sv) || at(6, "HEAPCCDR"))
    return image(Codec::raw);
  if (is_transport_stream(bytes)) return video();
  if (at(0, "%PDF")) return pdf();
  if (at(0, "\x1a\x45\xdf\xa3", "FLV\1", "\0\0\1\xba"sv, "\x30\x26\xb2\x75") || at(8, "AVI ") ||
      at(4, "moov", "mdat")) {
    return video();
  }
  if (at(0, "\xff\x0a", "\0\0\0\x0cJXL "sv)) return image(Codec::jpeg_xl);
  if (at(0, "8BPS")) return unsupported("Photoshop's format");
  if (at(0, "\x76\x2f\x31\x01")) return unsupported("OpenEXR");
  if (at(0, "Rar!")) return other_archive("RAR");
  if (at(0, "7z\xbc\xaf")) return other_archive("7z");
  return {};
}

std::string extension_of(std::string_view name) {
  const auto dot = name.find_last_of("./");
  return dot == std::string_view::npos || name[dot] == '/' ? "" : lowered(name.substr(dot));
}

FileType type_of_name(std::string_view name) {
  const auto extension = extension_of(name);
  if (among(extension,
            ".jpg .jpeg .jpe .jfif .png .tif .tiff .webp .heic .heif .hif .avif .jxl .jp2 .j2k .bmp .gif .pgm .ppm")) {
    return {Kind::image};
  }
  if (among(extension, ".tar .tgz .txz .tzst .tbz2 .tlz .zip .parquet") ||
      (among(extension, ".gz .xz .zst .bz2 .lz4 .lzma .lz") &&
       extension_of(name.substr(0, name.rfind('.'))) == ".tar")) {
    return {Kind::archive};
  }
  if (extension == ".z01" || lowered(name).ends_with(".zip.001")) {
    return unsupported("A split zip", "Unpack it, or join its pieces into one zip.");
  }
  if (extension == ".h5") return {Kind::shard};
  if (among(extension,
            ".cr2 .cr3 .crw .nef .nrw .arw .sr2 .dng .raf .orf .rw2 .pef .srw .x3f .3fr .iiq .mrw .rwl .raw"))
    return {Kind::image, Codec::raw};
  if (among(extension, ".mp4 .m4v .mov .avi .mkv .webm .mpg .mpeg .mts .m2ts .m2t .vob .wmv .asf .3gp .flv .dv .mxf"))
    return video();
  if (extension == ".pdf") return pdf();
  if (among(extension,
            ".xmp .aae .thm .pp3 .dop .json .jsonl .xml .txt .cls .md .csv .tsv .yaml .yml .ini .db .log .html .npy "
            ".npz .pth .pt .safetensors .partial .journal .suspects .docx .xlsx .pptx .odt .ods .m4a")) {
    return {Kind::other, Codec::none, extension};
  }
  return {};
}

std::uint32_t big_endian(std::string_view bytes, std::size_t offset, int size) {
  std::uint32_t value = 0;
  for (auto at = offset; at < offset + size; ++at)
    value = value << 8 | (at < bytes.size() ? std::uint8_t(bytes[at]) : 0);
  return value;
}

std::uint32_t little_endian(std::string_view bytes, std::size_t offset, int size) {
  std::uint32_t value = 0;
  for (int i = 0; i < size; ++i) value |= big_endian(bytes, offset + i, 1) << (8 * i);
  return value;
}

std::optional<std::uint32_t> tiff_tag(std::string_view tiff, int tag) {
  const auto read = tiff.starts_with("II") ? little_endian : big_endian;
  if (read(tiff, 2, 2) != 42) return {};
  const std::size_t directory = read(tiff, 4, 4);
  for (std::size_t i = 0, count = read(tiff, directory, 2); i < count; ++i) {
    const auto entry = directory + 2 + 12 * i;
    constexpr unsigned short_type = 3;
    if (read(tiff, entry, 2) == unsigned(tag))
      return read(tiff, entry + 8, read(tiff, entry + 2, 2) == short_type ? 2 : 4);
  }
  return {};
}

}  // namespace swaflow::detail
