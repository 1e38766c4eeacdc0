#pragma once

#include <swaflow/datasets/remote/protocols.hpp>
#include <swaflow/datasets/storage/storage.hpp>

namespace swaflow::remote {

/// An object that is read in ranges. Reads that follow each other fetch ever larger blocks. For one thread at a time.
/// It fails as requests.hpp says, and with an Error if the object changes.
class RemoteFile : public Storage::Object {
 public:
  /// Fetches the first bytes, which tell the object's size too. If that is over `max_size`, it may be too low, and the
  /// object must not be read.
  explicit RemoteFile(const std::string& url, std::uint64_t first_bytes = smallest_block,
                      std::uint64_t max_size = any_size);

  [[nodiscard]] const ObjectInfo& info() const { return block_.object; }
  [[nodiscard]] FileStatus status() const override;
  std::size_t read_at(std::uint64_t offset, std::span<char> out) override;
  /// All of it.
  std::string read() &&;
  /// Appends all of it to a file.
  void copy_to(const File& file);

 private:
  static constexpr std::uint64_t smallest_block = 32 << 10;

  void fetch(std::uint64_t offset, std::uint64_t count);

  RangeReply block_;
  std::uint64_t start_ = 0;
  std::uint64_t ahead_ = smallest_block;
};

FileStatus status_of(const ObjectInfo& object);

/// Makes `target` appear whole, and returns the version that it got.
ObjectInfo download(const std::string& url, const fs::path& target);

/// The Storage of every URL.
const Storage& storage();

}  // namespace swaflow::remote
