#pragma once

#include <swaflow/nodes/sample.hpp>
#include <swaflow/pipeline/bind.hpp>

namespace swaflow {

struct Explain {
  using Input = Sample;
  using Output = void;

  std::filesystem::path out{};
  std::filesystem::path model{};
  std::string label{};
  bool overwrite = false;

  static Schema<Explain> schema();
  [[nodiscard]] std::unique_ptr<Node> make() const;
};

}  // namespace swaflow
