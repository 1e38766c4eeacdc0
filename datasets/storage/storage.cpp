#include <swaflow/datasets/storage/storage.hpp>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <system_error>
#include <thread>
#include <utility>

namespace swaflow {
namespace {

using namespace std::chrono_literals;

/// What concerns one path, and not the storage as a whole.
constexpr std::array path_faults{ENOENT, EACCES, EPERM, ELOOP, ENOTDIR, EISDIR, ENAMETOOLONG, ENXIO, EINVAL, EILSEQ};
constexpr auto first_pause = 100ms;
constexpr auto longest_pause = 2s;
constexpr int pause_growth = 4;

std::string message_of(int cause) { return std::generic_category().message(cause) + '.'; }

/// Repeats `attempt` for about two seconds. The faults in `not_retried` are a BadItem at once.
auto with_retries(const std::string& path, const auto& attempt, std::span<const int> not_retried = path_faults) {
  auto pause = first_pause;
  while (true) {
    try {
      return attempt();
    } catch (const std::system_error& error) {
      const int cause = error.code().value();
      if (cause == EINTR) continue;
      if (std::ranges::count(not_retried, cause) > 0) throw BadItem("unreadable", message_of(cause));
      if (pause > longest_pause) {
        throw Error(path, ": cannot read: ", message_of(cause), " Check the drive, then run the same command again.");
      }
    }
    std::this_thread::sleep_for(pause);
    pause *= pause_growth;
  }
}

}  // namespace

bool is_transient_failure(std::string_view status, std::string_view error) {
  if (status == "too_large") return error.starts_with("Out of memory");
  return status == "unreadable" &&
         std::ranges::any_of(path_faults, [&](int cause) { return error.starts_with(message_of(cause)); });
}

namespace detail {

FileStatus status_of(const std::string& path) {
  return with_retries(path, [&] { return storage_for(path).stat(path); });
}

bool has_entries(const std::string& folder) try {
  bool found = false;
  const auto stop_at_first = [&](std::string_view, unsigned char) {
    found = true;
    return false;
  };
  with_retries(folder, [&] { storage_for(folder).list(folder, stop_at_first); });
  return found;
} catch (const BadItem&) {
  return false;
}

std::int64_t nanoseconds(const timespec& time) {
  // Unsigned, because an archive may claim any year.
  return static_cast<std::int64_t>(std::uint64_t(time.tv_sec) * 1'000'000'000 + time.tv_nsec);
}

InputFile::InputFile(std::string path) : path_(std::move(path)) {
  with_retries(path_, [&] {
    object_ = storage_for(path_).open(path_);
    status_ = object_->status();
  });
  if (status_.type == FileStatus::Type::folder) throw BadItem("unreadable", "This is a folder.");
  if (status_.type == FileStatus::Type::other) throw BadItem("unreadable", "This is a pipe or a device, not a file.");
}

std::size_t InputFile::read_at(std::uint64_t offset, std::span<char> out) {
  std::size_t done = 0;
  const auto read_more = [&] {
    // A failure closes the file, since a descriptor stays stale when its server comes back.
    auto object = object_ ? std::move(object_) : storage_for(path_).open(path_);
    const std::size_t count = object->read_at(offset + done, out.subspan(done));
    object_ = std::move(object);
    return count;
  };
  while (done < out.size()) {
    const std::size_t count = with_retries(path_, read_more, {});
    if (count == 0) break;
    done += count;
  }
  return done;
}

Listing::Listing(const std::string& folder)
    : Listing(folder, [&](const Storage::Visitor& visit) { storage_for(folder).list(folder, visit); }) {}

Listing::Listing(const std::string& folder, const std::function<void(const Storage::Visitor&)>& list) {
  with_retries(folder, [&] {
    packed_.clear();
    starts_.clear();
    list([&](std::string_view name, unsigned char type) {
      packed_.push_back(static_cast<char>(type));
      starts_.push_back(packed_.size());
      packed_.insert(packed_.end(), name.begin(), name.end());
      packed_.push_back(0);
      return true;
    });
  });
  std::ranges::sort(starts_, [&](auto a, auto b) { return std::strcmp(&packed_[a], &packed_[b]) > 0; });
}

Listing::Item Listing::pop() {
  const auto start = starts_.back();
  starts_.pop_back();
  return {&packed_[start], static_cast<unsigned char>(packed_[start - 1])};
}

BadItem too_large(std::uint64_t max_bytes) {
  return BadItem("too_large", "The file is over the limit of ", double(max_bytes) / (1 << 20), " MiB.");
}

}  // namespace detail
}  // namespace swaflow
