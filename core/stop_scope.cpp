#include <swaflow/core/stop_scope.hpp>

#include <utility>

namespace swaflow {
namespace {

thread_local const StopScope* innermost = nullptr;

}  // namespace

StopScope::StopScope(std::stop_token stop) : stop_(std::move(stop)), outer_(std::exchange(innermost, this)) {}

StopScope::~StopScope() { innermost = outer_; }

std::stop_token StopScope::token() { return innermost ? innermost->stop_ : std::stop_token(); }

}  // namespace swaflow
