#pragma once

#include <swaflow/model/mixture/columns.hpp>
#include <swaflow/model/mixture/posterior.hpp>

// Fits of one Beta density to weighted samples, by Laplace's approximation.
namespace swaflow::ep {

/// Weighted sums of 1, ln(x) and ln(1 - x).
struct Statistics {
  double count = 0, log_x = 0, log_rest = 0;

  friend Statistics operator+(const Statistics& x, const Statistics& y) {
    return {x.count + y.count, x.log_x + y.log_x, x.log_rest + y.log_rest};
  }
  friend Statistics operator*(const Statistics& x, double k) { return {x.count * k, x.log_x * k, x.log_rest * k}; }
};

/// A Beta density, ready for many likelihoods.
struct Density {
  double alpha = 1, beta = 1, log_norm = 0;

  static Density of(const LogShape& shape);
  [[nodiscard]] double log_likelihood(const Statistics& data) const {
    return (alpha - 1) * data.log_x + (beta - 1) * data.log_rest - data.count * log_norm;
  }
};

struct Laplace {
  Gaussian posterior;
  Density mode;
  double log_evidence = 0;
};

Laplace fit_beta(const Statistics& data, const Gaussian& prior, int steps = 8);

/// For each feature: centred on the fit to all rows, and as firm as one sample.
std::vector<Gaussian> feature_priors(const Table& table);

/// By component, then feature.
std::vector<std::vector<Statistics>> weighted_statistics(const Columns& columns, const ByComponent& weights);

}  // namespace swaflow::ep
