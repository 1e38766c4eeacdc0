#pragma once

#include <swaflow/model/swanet/trainer.hpp>
#include <swaflow/model/swanet/weights.hpp>

namespace swaflow {

/// Fused Adam or AdamW. Its step and rates are tensors, so that a CUDA graph does not freeze them.
class Optimizer {
 public:
  /// Takes the parameters that require a gradient.
  Optimizer(const Network& network, const TrainerOptions& options);

  /// Differentiates and updates. The others are float32 scalars on the device, and `step` counts from 1.
  void minimize(const Tensor& loss, const Tensor& step, const Tensor& rate);
  /// The moments, sharing their memory.
  [[nodiscard]] NamedTensors state() const;

 private:
  struct Slot {
    std::string name;
    Tensor weight, mean, square;
    double rate, decay;
  };

  [[nodiscard]] std::vector<Tensor> gradients(const Tensor& loss) const;

  std::vector<Slot> slots_;
  bool decoupled_;
  double clip_;
};

}  // namespace swaflow
