#pragma once

#include <exception>
#include <memory>
#include <optional>
#include <unordered_map>

#include <swaflow/core/error.hpp>
#include <swaflow/datasets/storage/storage.hpp>

struct archive;

namespace swaflow::detail {

class ParquetImages;

/// A tar or zip archive, or the images in a Parquet file, read once from front to back.
class Archive {
 public:
  struct Member {
    std::string name{};
    std::optional<std::uint64_t> size{};
    std::int64_t modified = 0;
    /// What it points to, if it is a link.
    std::string link{};
    bool encrypted = false;
    /// Whether what comes after it is the same with and without reading it, even if it is damaged.
    bool skippable = true;
    /// Its time may be a local one, which reads differently in each time zone.
    bool local_time = false;
    /// Another member of the same name is read in its place.
    bool repeated = false;
    /// Where its bytes begin, if they lie in the file as they are.
    std::optional<std::uint64_t> offset{};
    /// Its archive says so, whatever its name.
    bool is_image = false;
  };

  explicit Archive(const std::string& path);
  /// The current member of `outer`, of which `head` has been read already.
  Archive(Archive& outer, std::string head);
  Archive(const Archive&) = delete;
  Archive& operator=(const Archive&) = delete;
  ~Archive();

  /// Before the first `next`: reads the headers, so that of members with one name the last counts, as it does when the
  /// archive is extracted. A large compressed archive is not read twice; there the first counts, and `damage` says so.
  void find_repeated_members(const std::string& path);
  /// Moves to the next member that is not a folder.
  std::optional<Member> next();
  /// Appends the member's next bytes until `bytes` holds `limit` or the member ends. Throws BadItem if it is damaged.
  void read(std::string& bytes, std::uint64_t limit);
  /// Once `next` has given nothing: what kept members out of reach, if anything did.
  [[nodiscard]] const std::optional<BadItem>& damage() const { return damage_; }
  /// Whether it turned out to be an archive at all.
  [[nodiscard]] bool recognised() const { return headers_ > 0; }

 private:
  void open();
  std::optional<Member> next_header();
  std::int64_t fill() noexcept;
  void read_ahead(std::size_t bytes);
  std::int64_t seek(std::int64_t offset, int from) noexcept;
  void rethrow_fault() const;
  [[nodiscard]] bool is_zip() const;
  [[nodiscard]] bool is_plain_file() const;
  void forget_failed_read();
  void recover_or_end(int result);
  bool find_next_zip_header();
  void mark_end(bool whole);
  [[nodiscard]] BadItem failure() const;

  /// If it is set, libarchive is not used.
  std::unique_ptr<ParquetImages> table_;
  std::optional<InputFile> file_;
  /// Where in the file `reader_` began.
  std::int64_t start_ = 0;
  std::int64_t position_ = 0;
  Archive* outer_ = nullptr;
  std::string head_;
  std::string block_;
  /// How much of the file the next `fill` takes.
  std::size_t ahead_ = 1 << 12;
  /// A failure of storage, which must not cross libarchive as an exception.
  std::exception_ptr fault_;
  std::unique_ptr<archive, int (*)(archive*)> reader_;
  std::uint64_t headers_ = 0;
  /// How many headers `reader_` was asked for, and how often it has been brought to the same place anew.
  std::uint64_t asked_ = 0;
  int replays_ = 0;
  bool skippable_ = true;
  bool member_failed_ = false;
  bool ended_ = false;
  std::optional<BadItem> damage_;
  /// By the hash of a name: how many members have it. Once `counted_`, how many of those are still to come.
  std::unordered_map<std::uint64_t, std::uint32_t> name_counts_;
  bool counted_ = false;
};

}  // namespace swaflow::detail
