#include <swaflow/apps/meter.hpp>

#include <algorithm>

#include <swaflow/core/error.hpp>

namespace swaflow::app {

Ceiling ceiling_of(const Report& report, const SerialProfiler& profiler) {
  const std::map<std::string, double> seconds = profiler.seconds();
  std::vector<Ceiling> stages;
  // When a run is stopped, each node has done less of the source's images than the one before it.
  auto images = static_cast<double>(report.nodes.front().emitted);
  const NodeStatistics* before = nullptr;
  for (const NodeStatistics& node : report.nodes) {
    if (before) images *= static_cast<double>(node.handled + node.failed) / static_cast<double>(before->emitted);
    stages.push_back({node.name, images / seconds.at(node.name)});
    before = &node;
  }
  return std::ranges::min(stages, {}, &Ceiling::images_per_second);
}

Meter::Meter(double seconds, int warm_up, const SerialProfiler* profiler)
    : seconds_(seconds), warm_up_(warm_up), profiler_(profiler), first_(read(0)), last_(first_) {}

bool Meter::tick(std::uint64_t images) {
  if (is_over()) return false;
  last_ = read(images);
  if (warm_up_ > 0) {
    --warm_up_;
    first_ = last_;
  }
  return !is_over();
}

double Meter::cpu_seconds_per_image() const {
  return static_cast<double>(last_.cpu - first_.cpu) / CLOCKS_PER_SEC / images();
}

Ceiling Meter::ceiling() const {
  std::map<std::string, double> seconds = last_.serial_seconds;
  for (const auto& [stage, before] : first_.serial_seconds) seconds[stage] -= before;
  const auto busiest = std::ranges::max_element(seconds, {}, [](const auto& stage) { return stage.second; });
  return {busiest->first, images() / busiest->second};
}

Meter::Reading Meter::read(std::uint64_t images) const {
  Reading reading{images, std::chrono::steady_clock::now(), std::clock()};
  if (profiler_) reading.serial_seconds = profiler_->seconds();
  return reading;
}

double Meter::images() const {
  if (last_.images == first_.images) {
    throw Error("the data ended before the timing began. Give more images, or a smaller --batch-size.");
  }
  return static_cast<double>(last_.images - first_.images);
}

}  // namespace swaflow::app
