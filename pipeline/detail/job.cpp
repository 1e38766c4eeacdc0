#include <swaflow/pipeline/detail/job.hpp>

#include <swaflow/core/stop_scope.hpp>

namespace swaflow {
namespace {

/// Costly items may follow cheap ones. After this long, the rest of a job is shared among the threads.
constexpr std::chrono::milliseconds longest_job{10};
/// On a node's own threads, a job that takes this long has waited, and its other items should wait side by side.
constexpr std::chrono::milliseconds longest_own_thread_job{2};
/// Reading the clock costs as much as a trivial call.
constexpr std::size_t calls_between_clock_reads = 16;

}  // namespace

void Job::run() noexcept {
  const GraphOptions& options = stage->options;
  const auto began = Clock::now();
  const StopScope scope(stage->stop.get_token());
  out.stage_ = stage;
  try {
    out.items_.reserve(size);
    if (options.on_work) options.on_work(stage->name, true);
    for (; !should_return(began); ++calls) call();
    if (options.on_work) options.on_work(stage->name, false);
  } catch (...) {
    error = std::current_exception();
  }
  counts.busy_seconds = std::chrono::duration<double>(Clock::now() - began).count();
}

bool Job::should_return(Clock::time_point began) const {
  if (calls == size || exhausted || out.finished_ || out.bytes_ >= stage->options.in_flight_bytes) return true;
  if (task != Task::interrupt && stage->stop.stop_requested()) return true;
  if (calls > 0 && stage->execution.own_threads > 0) return Clock::now() - began > longest_own_thread_job;
  return calls > 0 && calls % calls_between_clock_reads == 0 && Clock::now() - began > longest_job;
}

void Job::call() try {
  Node& node = *stage->node;
  switch (task) {
    case Task::start: node.start(); break;
    case Task::list: exhausted = !node.produce(out); break;
    case Task::produce: exhausted = stage->fetches() || !node.produce(out); break;
    case Task::interrupt: node.interrupt(); break;
    case Task::accept: accept(items[calls]); items[calls] = {};
  }
} catch (const WaitStopped&) {
  if (!stage->stop.stop_requested()) throw;
  if (origin) ++counts.dropped;
  origin.reset();
} catch (...) {
  stage->rethrow_with_place(origin ? &*origin : nullptr);
}

void Job::accept(Item& item) {
  Node& node = *stage->node;
  if (item.marker != Marker::none) return node.accept_marker(item, out);
  origin = item.origin;
  // Asked here and not on the edge, so that a test that waits for storage runs on the node's threads.
  if (request->skip && !item.members && request->skip(item.origin)) {
    ++counts.dropped;
    origin.reset();
    return;
  }
  const std::size_t failures = out.failures_.size();
  const std::size_t results = out.items_.size();
  out.dropped_ = false;
  try {
    if (item.failure) {
      node.accept_failure(item, out);
    } else {
      node.accept(item, out);
    }
  } catch (const BadItem& bad) {
    item.origin = *origin;
    out.fail(std::move(item), bad.status(), bad.what());
  }
  const bool failed = out.failures_.size() > failures;
  if (stage->behaviour.one_to_one && (failed || out.items_.size() != results + 1)) {
    throw UsageError("the node is declared one_to_one, but it has ",
                     failed ? cat("failed an item: ", out.failures_.back().message) : "dropped or repeated an item",
                     ".");
  }
  if (failed) {
    ++counts.failed;
  } else if (out.dropped_) {
    ++counts.dropped;
  } else {
    ++counts.handled;
  }
  origin.reset();
}

}  // namespace swaflow
