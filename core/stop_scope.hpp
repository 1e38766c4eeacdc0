#pragma once

#include <stop_token>

#include <swaflow/core/error.hpp>

namespace swaflow {

/// A wait has ended early because the work was stopped. In a graph, that is no failure.
class WaitStopped : public Error {
 public:
  WaitStopped() : Error("stopped while waiting for the network. Run the same command again.") {}
};

/// While it lives, `stop` ends this thread's waits for the network, with WaitStopped. A graph gives each node one.
class StopScope {
 public:
  explicit StopScope(std::stop_token stop);
  StopScope(const StopScope&) = delete;
  StopScope& operator=(const StopScope&) = delete;
  ~StopScope();

  /// That of this thread's innermost scope. Outside any, it is never signalled.
  static std::stop_token token();

 private:
  std::stop_token stop_;
  const StopScope* outer_;
};

}  // namespace swaflow
