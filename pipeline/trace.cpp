#include <swaflow/pipeline/trace.hpp>

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <iomanip>

#include <swaflow/core/text.hpp>

namespace swaflow {

void Trace::operator()(const std::string& node, bool begins) {
  const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - began_;
  const std::lock_guard lock(mutex_);
  if (events_.size() == max_events) return;
  std::string& quoted = quoted_names_[node];
  if (quoted.empty()) {
    quoted = cat(std::quoted(node));
    std::ranges::replace_if(quoted, [](unsigned char letter) { return letter < ' '; }, ' ');
  }
  events_.push_back({&quoted, time.count(), static_cast<int>(::syscall(SYS_gettid)), begins});
}

std::string Trace::json() const {
  const std::lock_guard lock(mutex_);
  std::ostringstream json;
  json << std::fixed << std::setprecision(1) << R"({"traceEvents":[)";
  const char* separator = "\n";
  for (const Event& event : events_) {
    json << separator << R"({"name":)" << *event.quoted_name << R"(,"ph":")" << (event.begins ? 'B' : 'E')
         << R"(","pid":1,"tid":)" << event.thread << R"(,"ts":)" << event.microseconds << "}";
    separator = ",\n";
  }
  json << "]}\n";
  return json.str();
}

}  // namespace swaflow
