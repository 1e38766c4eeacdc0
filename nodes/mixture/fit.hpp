#pragma once

#include <swaflow/model/mixture/classifier.hpp>
#include <swaflow/nodes/sample.hpp>
#include <swaflow/pipeline/bind.hpp>

// Sinks that fit a mixture to their samples' proportions, all of which they hold in memory.
namespace swaflow {

struct MixtureSink {
  using Input = Sample;
  using Output = void;

  std::filesystem::path out{};
  std::filesystem::path report{};
  std::string selection = "local";
  double concentration = MixtureOptions{}.concentration;
  bool overwrite = false;
};

/// `inputs(train | LbpFeatures{}, valid | LbpFeatures{}) | FitMixture{{.out = "faces.safetensors"}}`
struct FitMixture : MixtureSink {
  static constexpr int max_inputs = 2;

  std::vector<int> truncation = MixtureClassifierOptions{}.truncations;
  int final_sweeps = MixtureClassifierOptions{}.mixture.final_sweeps;

  static Schema<FitMixture> schema();
  [[nodiscard]] std::unique_ptr<Node> make() const;
};

struct FindClusters : MixtureSink {
  std::filesystem::path rows = "-";
  int truncation = MixtureOptions{}.truncation;
  int final_sweeps = MixtureOptions{}.final_sweeps;

  static Schema<FindClusters> schema();
  [[nodiscard]] std::unique_ptr<Node> make() const;
};

}  // namespace swaflow
