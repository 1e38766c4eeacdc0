#include <swaflow/pipeline/batch.hpp>

#include <algorithm>

namespace swaflow {
namespace {

/// Beyond this, the failures go ahead of the batch, so that a long run of them takes no memory.
constexpr std::ptrdiff_t most_failures_held = 1024;

}  // namespace

Schema<Batch> Batch::schema() {
  return Schema<Batch>("batch", "Gathers items into batches. A batch never spans two epochs.")
      .param("size", &Batch::size, "Items in a batch.", {.min = 1, .max = 65536})
      .param("drop_last", &Batch::drop_last, "Leave out an epoch's last batch if it is short.")
      .param("count_failed", &Batch::count_failed,
             "Failed items count towards the size, so that a batch goes out short and holds up no results.");
}

void BatchNode::accept(Item& item, Output& out) {
  members_.push_back(std::move(item));
  ++values_;
  if ((options_.count_failed ? std::ssize(members_) : values_) >= options_.size) send(out, true);
}

void BatchNode::accept_failure(Item& item, Output& out) {
  if (members_.empty()) return out.push(std::move(item));
  members_.push_back(std::move(item));
  if (options_.count_failed) return std::ssize(members_) >= options_.size ? send(out, true) : void();
  if (std::ssize(members_) - values_ <= most_failures_held) return;
  const auto failed = std::ranges::stable_partition(members_, [](const Item& member) { return !member.failure; });
  for (Item& member : failed) out.push(std::move(member));
  members_.erase(failed.begin(), failed.end());
}

void BatchNode::accept_marker(Item& item, Output& out) {
  if (!members_.empty()) send(out, !options_.drop_last || item.marker == Marker::flush);
  Node::accept_marker(item, out);
}

void BatchNode::send(Output& out, bool with_values) {
  std::vector<Item> members = std::exchange(members_, {});
  values_ = 0;
  if (with_values) {
    Item batch{.value = gather_(members), .origin = members.front().origin};
    batch.members = std::make_shared<const std::vector<Item>>(std::move(members));
    return out.push(std::move(batch));
  }
  for (Item& member : members) {
    if (member.failure) out.push(std::move(member));
  }
}

}  // namespace swaflow
