#include <swaflow/datasets/layouts/signatures.hpp>

#include <sys/mman.h>

#include <atomic>
#include <future>
#include <unordered_map>

#include <swaflow/core/child_process.hpp>
#include <swaflow/core/url.hpp>
#include <swaflow/datasets/codecs/decode.hpp>
#include <swaflow/datasets/layouts/entry_reader.hpp>
#include <swaflow/datasets/remote/requests.hpp>

namespace swaflow::detail {
namespace {

/// Large JPEGs decode faster at this size, and their signatures hardly move.
constexpr int signature_side = 192;
constexpr std::uint64_t most_fetched_bytes = 64 << 20;

/// Computes the signatures in memory that child processes share, so that a crash loses none.
class Signer {
 public:
  Signer(const Catalog& catalog, const CatalogOptions& options) : entries_(catalog.entries), options_(options) {
    const std::size_t bytes = entries_.size() * sizeof(Slot);
    void* memory = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) throw std::bad_alloc();
    slots_ = {static_cast<Slot*>(memory), entries_.size()};
    for (std::size_t i = 0; i < entries_.size(); ++i) {
      const bool is_later_face = i > 0 && entries_[i - 1].record.name == entries_[i].record.name;
      slots_[i] = {.status = entries_[i].split != "train" || is_later_face ? Status::done : Status::waiting};
    }
  }
  Signer(const Signer&) = delete;
  Signer& operator=(const Signer&) = delete;
  ~Signer() { ::munmap(slots_.data(), slots_.size_bytes()); }

  std::vector<ImageSignature> run() {
    while (end_ < slots_.size()) {
      take_next_entries();
      while (crashes([&] { sign_all(); }) && settle_suspects()) continue;
      // What a child left is done here, where its errors can be thrown.
      sign_all();
    }
    std::vector<ImageSignature> signatures(slots_.size());
    std::ranges::transform(slots_, signatures.begin(), &Slot::signature);
    return signatures;
  }

 private:
  enum class Status : std::uint8_t { waiting, decoding, done };
  struct Slot {
    Status status;
    ImageSignature signature{};
  };

  bool crashes(const std::function<void()>& work) const { return ChildProcess(work).wait(options_.stop) != 0; }

  /// Local files are all taken at once. A child cannot use this process's connections, so URLs are fetched for it.
  void take_next_entries() {
    first_ = end_;
    fetched_.clear();
    std::vector<std::size_t> files;
    std::atomic<std::uint64_t> bytes = 0;
    const auto fetch_file = [&](std::size_t i) { bytes += (fetched_.at(files[i]) = fetch(files[i])).size(); };
    while (end_ < slots_.size() && bytes < most_fetched_bytes) {
      const std::size_t i = end_++;
      if (slots_[i].status != Status::done && is_url(entries_[i].file.native())) {
        const bool is_member = !entries_[i].member.empty();
        bytes += (fetched_[i] = is_member ? fetch(i, remote_archives_) : "").size();
        if (!is_member) files.push_back(i);
      }
      if (files.size() < remote::requests_in_flight) continue;
      remote::in_parallel(files.size(), fetch_file);
      files.clear();
    }
    remote::in_parallel(files.size(), fetch_file);
  }

  /// Tries alone each image that was being decoded in a crash. False if there was none.
  bool settle_suspects() {
    bool found = false;
    for (std::size_t i = first_; i < end_; ++i) {
      if (slots_[i].status != Status::decoding) continue;
      found = true;
      slots_[i].status = Status::waiting;
      if (crashes([&] { sign(i, read(i)); })) slots_[i].status = Status::done;
    }
    return found;
  }

  /// The threads take turns at archives, which are read in order.
  void sign_all() {
    std::mutex mutex;
    std::size_t next = first_;
    EntryReader archives;
    const auto work = [&] {
      for (std::unique_lock lock(mutex); next < end_; lock.lock()) {
        if (options_.stop.stop_requested()) throw Error("stopped while looking for near copies. Nothing was written.");
        const std::size_t i = next++;
        const bool is_wanted = slots_[i].status != Status::done;
        const bool is_member = !entries_[i].member.empty();
        const std::string member = is_wanted && is_member ? read(i, archives) : "";
        lock.unlock();
        if (is_wanted) sign(i, is_member ? member : read(i));
      }
    };
    std::vector<std::future<void>> workers(std::max(1, options_.threads));
    for (auto& worker : workers) worker = std::async(std::launch::async, work);
    for (auto& worker : workers) worker.get();
  }

  /// Empty for a bad file, and for an entry that holds its pixels.
  std::string fetch(std::size_t i, EntryReader& reader) const try {
    return entries_[i].file.empty() ? "" : reader.read(entries_[i]);
  } catch (const BadItem&) {
    return {};
  }
  [[nodiscard]] std::string fetch(std::size_t i) const {
    EntryReader reader;
    return fetch(i, reader);
  }
  std::string read(std::size_t i, EntryReader& reader) const {
    return fetched_.contains(i) ? fetched_.at(i) : fetch(i, reader);
  }
  [[nodiscard]] std::string read(std::size_t i) const {
    EntryReader reader;
    return read(i, reader);
  }

  void sign(std::size_t i, const std::string& bytes) {
    const Catalog::Entry& entry = entries_[i];
    slots_[i].status = Status::decoding;
    try {
      const DecodeOptions small{.page = entry.page, .at_least = signature_side};
      slots_[i].signature = signature_of(entry.file.empty() ? entry.pixels : decode(bytes, small).pixels);
    } catch (const BadItem&) {
      slots_[i].signature = {};
    }
    slots_[i].status = Status::done;
  }

  const std::vector<Catalog::Entry>& entries_;
  const CatalogOptions& options_;
  std::span<Slot> slots_;
  /// The entries at hand, and the bytes of those that are URLs.
  std::size_t first_ = 0, end_ = 0;
  std::unordered_map<std::size_t, std::string> fetched_;
  EntryReader remote_archives_;
};

}  // namespace

std::vector<ImageSignature> train_signatures(const Catalog& catalog, const CatalogOptions& options) {
  return Signer(catalog, options).run();
}

}  // namespace swaflow::detail
