#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>

namespace swaflow {

/// Measures the processor time of the work in a graph that more cores cannot share: the calls of a node that takes one
/// item at a time, a parallel source's listing, and each node's scheduling. A node's items, divided by its time, are
/// the rate that no number of cores can raise. Waiting does not count, so it can be read on a busy machine.
///
/// It covers the graphs that this thread runs while it lives.
///
///     SerialProfiler profiler;
///     const Report report = graph.run();
///     const double ceiling = report["batch"].handled / profiler.seconds().at("batch");
class SerialProfiler {
 public:
  using Nanoseconds = std::atomic<std::int64_t>;

  /// Adds the thread's processor time to a counter, less that of the scopes inside it. With null it does nothing.
  class Scope {
   public:
    explicit Scope(Nanoseconds* counter);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    Nanoseconds* counter_;
    Nanoseconds* outer_ = nullptr;
  };

  SerialProfiler();
  SerialProfiler(const SerialProfiler&) = delete;
  SerialProfiler& operator=(const SerialProfiler&) = delete;
  ~SerialProfiler();

  /// This thread's newest, or null.
  static SerialProfiler* current();

  /// By node, without its `start` and `interrupt`. Safe from any thread, also during a run.
  [[nodiscard]] std::map<std::string, double> seconds() const;
  Nanoseconds& counter(const std::string& node);

 private:
  SerialProfiler* outer_;
  mutable std::mutex mutex_;
  std::map<std::string, Nanoseconds> counters_;
};

}  // namespace swaflow
