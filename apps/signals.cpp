#include <swaflow/apps/signals.hpp>

#include <semaphore.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <ctime>

namespace swaflow::app {
namespace {

std::atomic<int> received = 0;
std::atomic<std::time_t> received_at = 0;
/// A handler may post a semaphore, but not touch a stop_source.
sem_t woken;

void handle(int signal) {
  if (int none = 0; received.compare_exchange_strong(none, signal)) {
    received_at = std::time(nullptr);
    ::sem_post(&woken);
  } else if (received_at > 0 && std::time(nullptr) > received_at + 1) {
    // Sooner than that, it is the same request: `timeout` and launchers signal both the process and its group.
    ::_exit(128 + signal);
  }
}

void install(void (*handler)(int)) {
  struct sigaction action{};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM, SIGUSR1}) ::sigaction(signal, &action, nullptr);
}

}  // namespace

StopOnSignal::StopOnSignal() {
  ::sem_init(&woken, 0, 0);
  watcher_ = std::thread([this] {
    while (::sem_wait(&woken) != 0) {
    }
    stop_.request_stop();
  });
  install(handle);
}

StopOnSignal::~StopOnSignal() {
  install(SIG_DFL);
  ::sem_post(&woken);
  watcher_.join();
}

void StopOnSignal::throw_if_signalled() {
  if (received != 0) throw Interrupted{received};
}

}  // namespace swaflow::app
