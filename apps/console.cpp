#include <swaflow/apps/console.hpp>

#include <sys/ioctl.h>
#include <unistd.h>

#include <format>
#include <iostream>

#include <swaflow/core/redact.hpp>
#include <swaflow/core/url.hpp>

namespace swaflow::app {
namespace {

using namespace std::chrono_literals;

constexpr auto bar_interval = 200ms;
/// Where there is no terminal, as in a log.
constexpr auto first_line_delay = 10s, line_interval = 30s;

std::string clock_time(double seconds) {
  const auto whole = static_cast<std::int64_t>(seconds);
  return std::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

std::string bar(double fraction) {
  constexpr int width = 20;
  return std::format("[{:<{}}] ", std::string(static_cast<std::size_t>(fraction * (width - 1)), '=') + '>', width);
}

/// Names come from files, and a control character in one could drive the terminal.
std::string printable(std::string text) {
  std::ranges::replace_if(
      text, [](unsigned char letter) { return (letter < ' ' && letter != '\n') || letter == 127; }, '?');
  return text;
}

}  // namespace

Console::Console(bool quiet) : quiet_(quiet), terminal_(::isatty(STDERR_FILENO) != 0) {}

Console::~Console() { erase_bar(); }

void Console::erase_bar() {
  if (std::exchange(bar_shown_, false)) std::cerr << "\r\033[K";
}

void Console::note(const std::string& text) {
  if (!quiet_) warn(text);
}

void Console::warn(const std::string& text) {
  const std::lock_guard lock(mutex_);
  erase_bar();
  std::cerr << printable(redacted(with_urls(text))) + (text.ends_with('\n') ? "" : "\n");
}

void Console::progress(const Progress& progress) {
  if (quiet_) return;
  const auto now = Clock::now();
  const std::lock_guard lock(mutex_);
  if (!first_) {
    first_ = progress;
    began_ = now;
    next_ = now + (terminal_ ? bar_interval : first_line_delay);
  }
  if (now < next_ || progress.task != first_->task) return;
  next_ = now + (terminal_ ? bar_interval : line_interval);

  const auto done = static_cast<double>(progress.done);
  const double rate = (done - static_cast<double>(first_->done)) / std::chrono::duration<double>(now - began_).count();
  const double total = std::max(done, static_cast<double>(progress.total.value_or(0)));
  std::string line = cat(progress.task, " ", terminal_ && progress.total ? bar(done / total) : "");
  line += progress.total ? percent(done / total, 0) : cat(progress.done, " done");
  line += std::format(", {:.{}f}/s", rate, rate < 10 ? 1 : 0);
  if (progress.total && rate > 0) line += cat(", ", clock_time((total - done) / rate), " left");
  if (!progress.detail.empty()) line += ", " + progress.detail;
  if (!terminal_) {
    std::cerr << line + "\n";
    return;
  }
  winsize window{};
  ::ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
  std::cerr << cat("\r", line.substr(0, window.ws_col > 0 ? window.ws_col - 1 : 79), "\033[K");
  bar_shown_ = true;
}

}  // namespace swaflow::app
