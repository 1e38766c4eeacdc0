#pragma once

#include <swaflow/nodes/sample.hpp>
#include <swaflow/pipeline/bind.hpp>

namespace swaflow {

struct Infer {
  using Input = Samples;
  using Output = Sample;

  std::filesystem::path model{};
  bool embeddings = false;
  std::string device = "auto";
  std::string precision = "auto";

  static Schema<Infer> schema();
  [[nodiscard]] std::unique_ptr<Node> make() const;
};

}  // namespace swaflow
