#pragma once

#include <stop_token>
#include <thread>

namespace swaflow::app {

/// Thrown once a run that a signal stopped has saved its work.
struct Interrupted {
  int signal;
};

/// While it lives, the first SIGINT, SIGTERM or SIGUSR1 asks for a stop, and the second ends the process at once.
/// SIGUSR1 is for Slurm's warning that a job's time is nearly up.
class StopOnSignal {
 public:
  StopOnSignal();
  StopOnSignal(const StopOnSignal&) = delete;
  StopOnSignal& operator=(const StopOnSignal&) = delete;
  ~StopOnSignal();

  [[nodiscard]] std::stop_token token() const { return stop_.get_token(); }
  static void throw_if_signalled();

 private:
  std::stop_source stop_;
  std::thread watcher_;
};

}  // namespace swaflow::app
