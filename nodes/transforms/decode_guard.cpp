#include <swaflow/nodes/transforms/decode_guard.hpp>

#include <oneapi/tbb/info.h>

#include <opencv2/core.hpp>

#include <swaflow/datasets/remote/paths.hpp>
#include <swaflow/nodes/sources/file_source.hpp>

namespace swaflow {
namespace {

constexpr std::uint64_t megabyte = 1 << 20;
/// Enough for a JPEG of 40 megapixels at its full size.
constexpr std::uint64_t bytes_per_core = 256 * megabyte;
/// The files, their pixels and one file's results may each take the process's limit divided by this.
constexpr int limit_divisor = 4;
/// Every thread may read a file of this size at once, since latency is most of its cost.
constexpr std::uint64_t small_file_bytes = 4 * megabyte;

std::uint64_t budget(int threads, std::uint64_t limit) {
  const int cores = std::max(2, std::min(threads, tbb::info::default_concurrency()));
  return std::min(cores * bytes_per_core, limit / limit_divisor);
}

/// Such a row is tried again when its run is resumed.
template <class... Parts>
BadItem out_of_memory(const Parts&... parts) {
  return BadItem("too_large", "Out of memory: ", parts..., ".");
}

void catch_out_of_memory(const std::function<void()>& work) {
  constexpr const char* cause = "there is not enough for this image";
  try {
    work();
  } catch (const std::bad_alloc&) {
    throw out_of_memory(cause);
  } catch (const cv::Exception& error) {
    if (error.code == cv::Error::StsNoMem) throw out_of_memory(cause);
    throw;
  }
}

MemoryBudget::Reservation reserve(MemoryBudget& budget, std::uint64_t bytes, const std::stop_token& stop) {
  MemoryBudget::Reservation room = budget.reserve(bytes, stop);
  if (!room) throw Stopped();
  return room;
}

}  // namespace

DecodeGuard::DecodeGuard(const Context& context)
    : stop_(context.stop_token()),
      limit_(memory_limit()),
      files_(budget(context.threads(), limit_)),
      pixels_(budget(context.threads(), limit_)) {
  if (const auto* slot = context.downstream().find<GuardSlot>()) slot_ = *slot;
}

DecodeGuard::Loaded DecodeGuard::load(Item& item) {
  auto& file = item.value.as<ImageFile>();
  MemoryBudget::Reservation room;
  catch_out_of_memory([&] {
    load_content(file, item.origin, small_file_bytes);
    if (file.path.empty() || !file.content.empty() || !file.pixels.empty()) return;
    // If the file has gone, reading it says so.
    room = reserve(files_, find_status(file.path).value_or(FileStatus{}).size, stop_);
    load_content(file, item.origin);
  });
  ImageFile empty{static_cast<const Annotation&>(file)};
  return {std::move(room), std::exchange(file, std::move(empty))};
}

MemoryBudget::Reservation DecodeGuard::run(const std::string& name, const std::function<std::uint64_t()>& measure,
                                           const std::function<void()>& work) {
  std::uint64_t bytes = 0;
  guarded(name, [&] { bytes = measure(); });
  // Past a cgroup's limit no allocation fails: the process is killed.
  if (bytes > limit_) {
    throw out_of_memory("decoding this image takes up to ", bytes / megabyte, " MB, and the process may use ",
                        limit_ / megabyte, " MB");
  }
  MemoryBudget::Reservation room = reserve(pixels_, bytes, stop_);
  guarded(name, work);
  return room;
}

void DecodeGuard::require_room_for_results(std::uint64_t bytes) const {
  if (bytes > limit_ / limit_divisor) {
    throw out_of_memory("the faces on this file's earlier pages take ", bytes / megabyte, " MB. Split the file");
  }
}

void DecodeGuard::guarded(const std::string& name, const std::function<void()>& work) {
  catch_out_of_memory([&] {
    std::optional<CrashGuard>& guard = *slot_.guard;
    if (guard) return guard->run(name, stop_, work);
    work();
  });
}

}  // namespace swaflow
