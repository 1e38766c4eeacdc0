#pragma once

#include <swaflow/core/memory.hpp>
#include <swaflow/nodes/faces/crash_guard.hpp>
#include <swaflow/nodes/sample.hpp>
#include <swaflow/pipeline/node.hpp>

namespace swaflow {

/// What a node that decodes does so that no image, and no number of threads, can end the job: it keeps to a memory
/// budget, makes a lack of memory that image's failure, and uses the sink's crash guard. Safe from any thread.
/// Where a call waits, it throws Stopped once the node is stopped.
class DecodeGuard {
 public:
  explicit DecodeGuard(const Context& context);

  /// An input, with the room for its bytes.
  struct Loaded {
    MemoryBudget::Reservation room;
    ImageFile file;
  };
  /// Takes the bytes out of the item, which a failure would otherwise keep. Reads them first if need be.
  Loaded load(Item& item);

  /// Calls `measure`, which gives the bytes that `work` needs, and then `work`. For an image that an earlier run died
  /// on, each is first called in a child process. The room is held until the result is destroyed.
  MemoryBudget::Reservation run(const std::string& name, const std::function<std::uint64_t()>& measure,
                                const std::function<void()>& work);

  /// For work that takes long.
  void require_running() const {
    if (stop_.stop_requested()) throw Stopped();
  }
  /// Throws BadItem if the results of one file, which travel on together, have grown past their share of the memory.
  void require_room_for_results(std::uint64_t bytes) const;

 private:
  void guarded(const std::string& name, const std::function<void()>& work);

  std::stop_token stop_;
  GuardSlot slot_;
  std::uint64_t limit_;
  /// Always reserved in this order.
  MemoryBudget files_, pixels_;
};

}  // namespace swaflow
