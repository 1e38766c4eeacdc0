#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <stop_token>
#include <string>

#include <swaflow/core/error.hpp>
#include <swaflow/model/mixture/posterior.hpp>
#include <swaflow/model/mixture/table.hpp>

namespace swaflow {

namespace ep {
struct Predictor;
}

/// Where a fit stands after a sweep over its samples.
struct MixtureProgress {
  int sweep = 0;
  std::size_t components = 0;
  /// The mean over the samples. It need not rise at every sweep.
  double log_density = 0;
  int truncation = 0;
  /// The class being fitted, for a classifier.
  std::string name{};
};

struct MixtureOptions {
  static constexpr int max_truncation = 100;

  Selection selection = Selection::localized;
  /// The most components there can be. A fit starts with this many, or with one for every 20 rows if that is fewer.
  int truncation = 15;
  /// The Dirichlet process's: higher favours more components.
  double concentration = 1;
  /// The rows share this many EP sites. With one for each row this is classical EP, and needs far more memory.
  int blocks = 8;
  /// The most sweeps after the number of components has settled.
  int final_sweeps = 30;
  std::uint64_t seed = 0;
  std::stop_token stop{};
  /// Called on the fitting thread.
  std::function<void(const MixtureProgress&)> progress{};

  /// Throws a UsageError for a value out of range.
  void check() const;
};

/// Thrown by a fit whose stop token was set.
class FitStopped : public Error {
 public:
  FitStopped() : Error("the fit was stopped.") {}
  static void check(const std::stop_token& stop) {
    if (stop.stop_requested()) throw FitStopped();
  }
};

/// What a mixture makes of one row.
struct Membership {
  double log_density = 0;
  /// The most probable component.
  std::size_t cluster = 0;
  /// The probability of each component.
  std::vector<double> responsibilities{};
};

/// A Dirichlet-process mixture of generalized Dirichlet distributions. It is cheap to copy, and safe to share.
///
///     const Mixture mixture = fit_mixture(table, {.selection = Selection::global});
///     for (const Membership& row : mixture.assign(table)) std::cout << row.cluster << '\n';
class Mixture {
 public:
  struct Shape {
    double alpha, beta;
  };

  explicit Mixture(ep::Posterior posterior);

  [[nodiscard]] const ep::Posterior& posterior() const;
  [[nodiscard]] std::size_t components() const { return posterior().components; }
  [[nodiscard]] std::size_t features() const { return posterior().features; }
  [[nodiscard]] std::vector<double> weights() const { return posterior().weights(); }
  /// The component's own Beta density for the feature.
  [[nodiscard]] Shape shape(std::size_t component, std::size_t feature) const;
  /// For each feature, the chance that the component uses its own density and not the shared background.
  [[nodiscard]] std::vector<double> saliency(std::size_t component) const;
  /// The same, averaged over the components by weight.
  [[nodiscard]] std::vector<double> saliency() const;
  /// A row's result does not depend on the other rows.
  [[nodiscard]] std::vector<Membership> assign(const Table& table) const;

 private:
  std::shared_ptr<const ep::Predictor> predictor_;
};

/// Learns by expectation propagation, in the caller's oneTBB arena. The result is the same for any number of threads.
Mixture fit_mixture(const Table& table, const MixtureOptions& options = {});

}  // namespace swaflow
