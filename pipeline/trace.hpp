#pragma once

#include <chrono>
#include <deque>
#include <map>
#include <mutex>
#include <string>

namespace swaflow {

/// Records when each node works on which thread, for Perfetto (ui.perfetto.dev). Set it as `GraphOptions::on_work`:
///
///     Trace trace;
///     Graph graph({.on_work = std::ref(trace)});
class Trace {
 public:
  /// Later work is left out.
  static constexpr std::size_t max_events = 2'000'000;

  void operator()(const std::string& node, bool begins);
  /// In the Trace Event format.
  [[nodiscard]] std::string json() const;

 private:
  struct Event {
    const std::string* quoted_name;
    double microseconds;
    int thread;
    bool begins;
  };

  const std::chrono::steady_clock::time_point began_ = std::chrono::steady_clock::now();
  mutable std::mutex mutex_;
  std::map<std::string, std::string> quoted_names_;
  std::deque<Event> events_;
};

}  // namespace swaflow
