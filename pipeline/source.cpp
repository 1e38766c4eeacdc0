#include <swaflow/pipeline/source.hpp>

#include <algorithm>
#include <numeric>

namespace swaflow {
namespace {

/// On its own threads a node gets a job for each call of `produce`, which is too much for one entry.
constexpr std::uint64_t entries_a_call_on_own_threads = 64;

}  // namespace

void IndexedSource::open() {
  size_ = build_index();
  if (!metadata().count && context().is_one_to_one()) metadata().count = size_;
  if (metadata().expected_samples == 0) metadata().expected_samples = metadata().count.value_or(size_);
}

void IndexedSource::plan(ReadRequest& output, std::span<ReadRequest> /*inputs*/) {
  epoch_ = output.first_epoch;
  end_epoch_ = output.end_epoch.value_or(end_epoch_);
}

bool IndexedSource::produce(Output& out) {
  if (epoch_ >= end_epoch_) return false;
  if (next_ == size_) {
    out.mark(Marker::epoch_end, epoch_);
    ++epoch_;
    next_ = 0;
    return true;
  }
  if (next_ == 0 && shuffle_) {
    order_.resize(size_);
    std::iota(order_.begin(), order_.end(), 0);
    context().random({.epoch = epoch_}).shuffle(order_);
  }
  const std::uint64_t end = std::min(size_, next_ + (execution().own_threads > 0 ? entries_a_call_on_own_threads : 1));
  for (; next_ < end; ++next_) list(shuffle_ ? order_[next_] : next_, epoch_, out);
  return true;
}

void IndexedSource::list(std::uint64_t entry, int epoch, Output& out) {
  out.push({.origin = context().origin(entry, epoch)});
}

void IndexedSource::accept(Item& item, Output& out) {
  item.value = fetch(item.origin);
  out.push(std::move(item));
}

}  // namespace swaflow
