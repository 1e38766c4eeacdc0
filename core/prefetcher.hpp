#pragma once

#include <deque>
#include <functional>
#include <future>
#include <stop_token>

#include <swaflow/core/stop_scope.hpp>

namespace swaflow {

/// Runs each task on a thread of its own, and gives the results in the order of the tasks. It is for work that is long
/// or waits on storage. The caller bounds it, by `size`. For one thread at a time.
///
///     Prefetcher<std::string> files;
///     for (const auto& path : paths) {
///       files.push([path](const std::stop_token&) { return read_file(path); });
///       if (files.size() == 8) use(files.pop());
///     }
///     while (files.size() > 0) use(files.pop());
template <class T>
class Prefetcher {
 public:
  Prefetcher() = default;
  Prefetcher(const Prefetcher&) = delete;
  Prefetcher& operator=(const Prefetcher&) = delete;
  /// Asks the remaining tasks to stop, and waits for them.
  ~Prefetcher() { stop_.request_stop(); }

  void push(std::function<T(const std::stop_token&)> task) {
    const auto run = [stop = stop_, task = std::move(task), callers = StopScope::token()] {
      // The task's waits for the network end when the caller's would, and when its result is no longer wanted.
      std::stop_source waits;
      const std::stop_callback from_caller(callers, [&] { waits.request_stop(); });
      const std::stop_callback from_here(stop.get_token(), [&] { waits.request_stop(); });
      const StopScope scope(waits.get_token());
      return task(stop.get_token());
    };
    results_.push_back(std::async(std::launch::async, run));
  }

  /// Waits for the oldest task, and rethrows what it threw.
  T pop() {
    std::future<T> oldest = std::move(results_.front());
    results_.pop_front();
    return oldest.get();
  }

  /// The tasks that have not been popped.
  [[nodiscard]] std::size_t size() const { return results_.size(); }

 private:
  std::stop_source stop_;
  std::deque<std::future<T>> results_;
};

}  // namespace swaflow
