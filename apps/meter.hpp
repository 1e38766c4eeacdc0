#pragma once

#include <chrono>
#include <ctime>

#include <swaflow/pipeline/report.hpp>
#include <swaflow/pipeline/serial_profiler.hpp>

namespace swaflow::app {

/// The rate at which a job's busiest serial stage is full.
struct Ceiling {
  std::string stage;
  double images_per_second = 0;
};

/// Of a whole run of a graph without branches, in its source's items.
Ceiling ceiling_of(const Report& report, const SerialProfiler& profiler);

/// Times a job from the end of its warm-up.
class Meter {
 public:
  /// `warm_up` is in batches.
  Meter(double seconds, int warm_up, const SerialProfiler* profiler = nullptr);

  /// Call it after each batch, with the images done so far. False once the time is up.
  bool tick(std::uint64_t images);

  // These are an Error if no image was timed.
  [[nodiscard]] double images_per_second() const { return images() / elapsed(); }
  [[nodiscard]] double cpu_seconds_per_image() const;
  /// It needs the profiler.
  [[nodiscard]] Ceiling ceiling() const;

 private:
  struct Reading {
    std::uint64_t images = 0;
    std::chrono::steady_clock::time_point time{};
    std::clock_t cpu = 0;
    std::map<std::string, double> serial_seconds{};
  };

  [[nodiscard]] Reading read(std::uint64_t images) const;
  [[nodiscard]] double images() const;
  [[nodiscard]] double elapsed() const { return std::chrono::duration<double>(last_.time - first_.time).count(); }
  [[nodiscard]] bool is_over() const { return elapsed() >= seconds_; }

  double seconds_;
  int warm_up_;
  const SerialProfiler* profiler_;
  Reading first_, last_;
};

}  // namespace swaflow::app
