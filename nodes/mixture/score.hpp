#pragma once

#include <swaflow/nodes/sample.hpp>
#include <swaflow/pipeline/bind.hpp>

namespace swaflow {

struct ScoreMixture {
  using Input = Samples;
  using Output = Sample;

  std::filesystem::path model{};

  static Schema<ScoreMixture> schema();
  [[nodiscard]] std::unique_ptr<Node> make() const;
};

}  // namespace swaflow
