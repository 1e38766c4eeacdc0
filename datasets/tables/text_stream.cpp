#include <swaflow/datasets/tables/text_stream.hpp>

#include <fcntl.h>
#include <unicode/ucnv.h>
#include <unicode/unistr.h>
#include <unicode/utf8.h>

#include <algorithm>
#include <optional>

#include <swaflow/core/error.hpp>
#include <swaflow/datasets/remote/paths.hpp>

namespace swaflow {
namespace {

constexpr std::uint64_t block_size = 1 << 16;
constexpr std::uint64_t longest_mark = 4;
/// "\xNN" for one byte.
constexpr std::size_t most_growth = 4;

}  // namespace

struct TextStream::Decoder {
  std::optional<File> file{};
  std::string bytes{};
  std::uint64_t size = 0;
  std::uint64_t offset = 0;
  icu::LocalUConverterPointer converter{};

  [[nodiscard]] std::string read(std::uint64_t most) const {
    if (!file) return bytes.substr(offset, most);
    std::string block(std::min(most, size - offset), 0);
    file->read_at(offset, std::as_writable_bytes(std::span(block)));
    return block;
  }

  /// Whether decoding would give the same bytes.
  [[nodiscard]] bool leaves_unchanged(std::string_view block) const {
    unsigned char all_bits = 0;
    for (const unsigned char byte : block) all_bits |= byte;
    UErrorCode status = U_ZERO_ERROR;
    return U8_IS_SINGLE(all_bits) && ucnv_getType(converter.getAlias()) == UCNV_UTF8 &&
           ucnv_toUCountPending(converter.getAlias(), &status) == 0;
  }
};

TextStream::TextStream(const fs::path& path) : path_(path), decoder_(std::make_unique<Decoder>()) {
  if (is_url(path.native())) {
    *this = TextStream(path, read_whole_file(path));
    return;
  }
  // Without O_NONBLOCK, opening a named pipe waits for a writer.
  decoder_->file.emplace(path, O_RDONLY | O_NONBLOCK);
  if (!fs::is_regular_file(path)) throw Error(path, ": this is not a file. Give a CSV file.");
  decoder_->size = decoder_->file->size();
  rewind();
}

TextStream::TextStream(fs::path path, std::string bytes)
    : path_(std::move(path)), decoder_(std::make_unique<Decoder>()) {
  decoder_->size = bytes.size();
  decoder_->bytes = std::move(bytes);
  rewind();
}

TextStream::TextStream(TextStream&&) noexcept = default;
TextStream& TextStream::operator=(TextStream&&) noexcept = default;
TextStream::~TextStream() = default;

void TextStream::rewind() {
  decoder_->offset = 0;
  const std::string head = decoder_->read(longest_mark);
  int mark = 0;
  UErrorCode status = U_ZERO_ERROR;
  const char* encoding = ucnv_detectUnicodeSignature(head.data(), static_cast<int>(head.size()), &mark, &status);
  decoder_->converter.adoptInstead(ucnv_open(encoding ? encoding : "UTF-8", &status));
  ucnv_setToUCallBack(decoder_->converter.getAlias(), UCNV_TO_U_CALLBACK_ESCAPE, UCNV_ESCAPE_C, nullptr, nullptr,
                      &status);
  decoder_->offset = mark;
  block_.clear();
  at_ = 0;
}

bool TextStream::refill() {
  block_.clear();
  at_ = 0;
  while (block_.empty() && decoder_->offset < decoder_->size) {
    std::string bytes = decoder_->read(block_size);
    decoder_->offset += bytes.size();
    if (decoder_->leaves_unchanged(bytes)) {
      block_ = std::move(bytes);
      break;
    }
    std::u16string text(most_growth * (bytes.size() + longest_mark), 0);
    const char* from = bytes.data();
    char16_t* to = text.data();
    UErrorCode status = U_ZERO_ERROR;
    ucnv_toUnicode(decoder_->converter.getAlias(), &to, to + text.size(), &from, from + bytes.size(), nullptr,
                   static_cast<UBool>(decoder_->offset == decoder_->size), &status);
    icu::UnicodeString(text.data(), static_cast<int>(to - text.data())).toUTF8String(block_);
  }
  return !block_.empty();
}

}  // namespace swaflow
