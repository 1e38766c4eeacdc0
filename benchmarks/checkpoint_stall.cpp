// checkpoint_stall FOLDER [EPOCHS]: how long the end of an epoch holds the thread that drives a GPU, in milliseconds.
// It saves SWA-Net at 224 pixels with the `best` recipe, in a new FOLDER. A build without CUDA uses the fake device.
#include <ATen/record_function.h>

#include <ctime>
#include <format>
#include <iostream>
#include <semaphore>

#include <swaflow/model/training/session.hpp>
#include <swaflow/tests/model/pictures.hpp>

namespace {

using namespace swaflow;

struct Time {
  double cpu = 0, wall = 0;

  Time operator+(Time other) const { return {cpu + other.cpu, wall + other.wall}; }
  Time operator-(Time other) const { return {cpu - other.cpu, wall - other.wall}; }
};

Time now() {
  const auto read = [](clockid_t clock) {
    timespec time{};
    ::clock_gettime(clock, &time);
    return 1e3 * static_cast<double>(time.tv_sec) + 1e-6 * static_cast<double>(time.tv_nsec);
  };
  return {read(CLOCK_THREAD_CPUTIME_ID), read(CLOCK_MONOTONIC)};
}

/// Spent in the outermost calls of aten::to, which copies a tensor to the host.
Time copying;
int depth = 0;

bool is_copy(const at::RecordFunction& call) { return std::string_view(call.name()) == "aten::to"; }

std::unique_ptr<at::ObserverContext> before_operator(const at::RecordFunction& call) {
  if (depth++ == 0 && is_copy(call)) copying = copying - now();
  return nullptr;
}

void after_operator(const at::RecordFunction& call, at::ObserverContext* /*context*/) {
  if (--depth == 0 && is_copy(call)) copying = copying + now();
}

struct Listener : SessionListener {
  void on_history(const RunState& /*state*/) override { written.release(); }

  std::counting_semaphore<> written{0};
};

void measure(const fs::path& folder, int epochs) {
  tune_libtorch();
  ProcessGroup group({}, std::chrono::seconds(1));
  Listener listener;
  const TrainerOptions best{.backbone = "none", .optimizer = "adamw", .average = 0.995};
  TrainingSession session({.out = folder, .trainer = best, .schedule = {.epochs = epochs}}, group, listener);
  const ModelInfo info{.classes = {"a", "b"}};
  const DeviceConfig device = choose_device("cuda", "auto", 1);
  session.start(info, device);
  const test::Batch batch(2, 2, info.input.size);
  std::cout << device.description << "\nepoch  copy: CPU    wall   beyond it: CPU    wall\n";
  for (int epoch = 1; epoch <= epochs; ++epoch) {
    session.train({batch.pictures, batch.targets});
    // A real epoch outlasts the writing of the one before.
    listener.written.acquire();
    copying = {};
    const auto observer = at::addThreadLocalCallback(at::RecordFunctionCallback(before_operator, after_operator));
    const Time start = now();
    session.end_pass();
    const Time beyond = now() - start - copying;
    at::removeCallback(observer);
    std::cout << std::format("{:5}{:11.1f}{:8.1f}{:17.1f}{:8.1f}\n", epoch, copying.cpu, copying.wall, beyond.cpu,
                             beyond.wall);
  }
  session.finish();
  std::cout << "The checkpoint has " << fs::file_size(folder / RunFolder::checkpoint_name) / 1'000'000 << " MB.\n";
}

}  // namespace

int main(int count, char** words) try {
  if (count < 2) throw UsageError("usage: checkpoint_stall FOLDER [EPOCHS]");
  measure(words[1], count > 2 ? std::stoi(words[2]) : 5);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
