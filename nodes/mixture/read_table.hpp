#pragma once

#include <swaflow/nodes/sample.hpp>
#include <swaflow/pipeline/bind.hpp>

namespace swaflow {

/// Its samples have proportions and no pixels.
struct ReadTable {
  using Input = void;
  using Output = Sample;

  std::filesystem::path path{};
  std::string values = "auto";
  std::vector<std::string> ignore{};

  static Schema<ReadTable> schema();
  [[nodiscard]] std::unique_ptr<Node> make() const;
};

}  // namespace swaflow
