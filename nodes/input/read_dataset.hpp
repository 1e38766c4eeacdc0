#pragma once

#include <swaflow/nodes/sample.hpp>
#include <swaflow/pipeline/bind.hpp>

namespace swaflow {

struct ReadDataset {
  using Input = void;
  using Output = ImageFile;

  std::filesystem::path path{};
  std::string format = "auto";
  std::vector<std::string> classes{};
  std::optional<double> valid = 0.1;
  int affectnet_classes = 8;
  std::size_t undersample = 0;
  bool aligned = true;
  bool photos = false;

  static Schema<ReadDataset> schema();
  [[nodiscard]] std::unique_ptr<Node> make() const;
};

}  // namespace swaflow
