#pragma once

#include <swaflow/model/mixture/columns.hpp>
#include <swaflow/model/mixture/moments.hpp>

namespace swaflow::ep {

struct Prediction {
  Values log_densities;
  ByComponent responsibilities;
};

/// A posterior or a cavity, with the quadrature of each of its Gaussians.
struct Predictor {
  Posterior q;
  std::vector<Quadrature> shapes, backgrounds;

  explicit Predictor(Posterior posterior);
  [[nodiscard]] Prediction predict(const Columns& columns, Block block) const;
};

}  // namespace swaflow::ep
