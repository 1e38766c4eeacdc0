#include <swaflow/pipeline/serial_profiler.hpp>

#include <ctime>
#include <utility>

namespace swaflow {
namespace {

constexpr std::int64_t nanoseconds_a_second = 1'000'000'000;

thread_local SerialProfiler* current_profiler = nullptr;
/// The innermost scope's counter, and the thread's time that has been accounted for.
thread_local SerialProfiler::Nanoseconds* running = nullptr;
thread_local std::int64_t accounted = 0;

/// Returns the counter that was running.
SerialProfiler::Nanoseconds* switch_to(SerialProfiler::Nanoseconds* counter) {
  timespec time{};
  ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  const std::int64_t now = time.tv_sec * nanoseconds_a_second + time.tv_nsec;
  if (running) *running += now - accounted;
  accounted = now;
  return std::exchange(running, counter);
}

}  // namespace

SerialProfiler::Scope::Scope(Nanoseconds* counter) : counter_(counter) {
  if (counter_) outer_ = switch_to(counter_);
}

SerialProfiler::Scope::~Scope() {
  if (counter_) switch_to(outer_);
}

SerialProfiler::SerialProfiler() : outer_(std::exchange(current_profiler, this)) {}
SerialProfiler::~SerialProfiler() { current_profiler = outer_; }

SerialProfiler* SerialProfiler::current() { return current_profiler; }

std::map<std::string, double> SerialProfiler::seconds() const {
  // A node may ask from inside a long call, whose time so far must count.
  switch_to(running);
  const std::lock_guard lock(mutex_);
  std::map<std::string, double> all;
  for (const auto& [node, counter] : counters_) all[node] = static_cast<double>(counter) / nanoseconds_a_second;
  return all;
}

SerialProfiler::Nanoseconds& SerialProfiler::counter(const std::string& node) {
  const std::lock_guard lock(mutex_);
  return counters_[node];
}

}  // namespace swaflow
