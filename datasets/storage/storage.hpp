#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <swaflow/core/error.hpp>

namespace swaflow {

struct FileStatus {
  enum class Type { file, folder, other };

  Type type = Type::file;
  std::uint64_t size = 0;
  /// In nanoseconds.
  std::int64_t modified = 0;
  /// Equal for two paths of one folder, which tells a link cycle.
  std::pair<std::uint64_t, std::uint64_t> identity{};
};

/// Where inputs are read from. Each call is one attempt, follows links, and fails with a std::system_error that holds
/// an errno. That of URLs makes its own retries, and throws BadItem or Error. Safe from any thread.
class Storage {
 public:
  class Object {
   public:
    virtual ~Object() = default;
    [[nodiscard]] virtual FileStatus status() const = 0;
    /// Returns the number of bytes, which is 0 only at the end.
    virtual std::size_t read_at(std::uint64_t offset, std::span<char> out) = 0;
  };
  /// `type` is as `dirent::d_type`, and may be DT_UNKNOWN. False ends the listing.
  using Visitor = std::function<bool(std::string_view name, unsigned char type)>;

  virtual ~Storage() = default;
  [[nodiscard]] virtual FileStatus stat(const std::string& path) const = 0;
  /// In any order.
  virtual void list(const std::string& folder, const Visitor& visit) const = 0;
  [[nodiscard]] virtual std::unique_ptr<Object> open(const std::string& path) const = 0;
};

/// The storage that holds this path.
const Storage& storage_for(std::string_view path);

/// Whether an input failed for a reason outside its content (it was missing or forbidden, or memory ran out), so that
/// a later run should try it again. `error` may have other text after the message.
bool is_transient_failure(std::string_view status, std::string_view error);

// Storage with retries. A fault of one path (missing, forbidden, a pipe) is a BadItem. Any other is retried and then
// is an Error, so that the file never counts as done.
namespace detail {

FileStatus status_of(const std::string& path);
/// False for a folder that is missing, empty or forbidden.
bool has_entries(const std::string& folder);
std::int64_t nanoseconds(const timespec& time);

/// A regular file.
class InputFile {
 public:
  explicit InputFile(std::string path);

  [[nodiscard]] const FileStatus& status() const { return status_; }
  /// Fills `out`, unless the file ends first, and returns the count. A failure here is never the file's own.
  std::size_t read_at(std::uint64_t offset, std::span<char> out);

 private:
  std::string path_;
  std::unique_ptr<Storage::Object> object_;
  FileStatus status_;
};

/// A folder's names, sorted bytewise. They are packed in one buffer, since there may be millions.
class Listing {
 public:
  struct Item {
    const char* name;
    /// As `dirent::d_type`.
    unsigned char type;
  };

  Listing() = default;
  explicit Listing(const std::string& folder);
  /// `list` takes the place of the storage's.
  Listing(const std::string& folder, const std::function<void(const Storage::Visitor&)>& list);

  [[nodiscard]] bool empty() const { return starts_.empty(); }
  /// Valid as long as the listing is.
  Item pop();

 private:
  std::vector<char> packed_;
  /// Last first.
  std::vector<std::size_t> starts_;
};

BadItem too_large(std::uint64_t max_bytes);

}  // namespace detail
}  // namespace swaflow
