#include <swaflow/model/mixture/predictor.hpp>

#include <oneapi/tbb/parallel_for.h>

#include <algorithm>

namespace swaflow::ep {
namespace {

std::vector<Quadrature> quadratures(const std::vector<Gaussian>& gaussians) {
  std::vector<Quadrature> rules(gaussians.size());
  tbb::parallel_for(tbb::blocked_range<std::size_t>(0, rules.size(), 256), [&](const auto& some) {
    for (std::size_t i = some.begin(); i < some.end(); ++i) rules[i] = Quadrature(gaussians[i]);
  });
  return rules;
}

}  // namespace

Posterior Posterior::sized(Selection selection, std::size_t components, std::size_t features) {
  Posterior q{selection, components, features};
  q.shapes.resize(components * features);
  q.sticks.resize(components - 1);
  if (q.selects()) {
    q.backgrounds.resize(features);
    q.saliencies.resize(q.saliency_at(components - 1, features));
  }
  return q;
}

std::vector<double> Posterior::weights() const {
  std::vector<double> weights;
  double left = 1;
  for (const Beta& stick : sticks) {
    weights.push_back(left * stick.mean());
    left *= stick.b / (stick.a + stick.b);
  }
  weights.push_back(left);
  return weights;
}

Quadrature::Quadrature(const Gaussian& cavity)
    : mean_(cavity.mean()),
      r11_(std::sqrt(cavity.a11)),
      r12_(cavity.a12 / r11_),
      r22_(std::sqrt(cavity.determinant()) / r11_) {
  static_assert(Nodes().size() == padded(nodes));
  each_lane(nodes, [this](std::size_t k) {
    // A nearly flat cavity would put nodes where the gamma function overflows.
    constexpr double reach = 25;
    const double second = along[k] / r22_;
    const double alpha = bounded_exp(between(mean_[0] + (across[k] - r12_ * second) / r11_, -reach, reach));
    const double beta = bounded_exp(between(mean_[1] + second, -reach, reach));
    x_power_[k] = alpha - 1;
    rest_power_[k] = beta - 1;
    log_beta_[k] = log_beta(alpha, beta);
  });
}

Gaussian Quadrature::unwhiten(const Whitened& change) const {
  const auto [w11, w12, w22, h1, h2] = change;
  const double mixed = w11 * r12_ + w12 * r22_;
  const Gaussian precision{r11_ * w11 * r11_, r11_ * mixed, r12_ * mixed + r22_ * (w12 * r12_ + w22 * r22_)};
  return precision.centred_on(mean_) + Gaussian{.h1 = r11_ * h1, .h2 = r12_ * h1 + r22_ * h2};
}

Predictor::Predictor(Posterior posterior)
    : q(std::move(posterior)), shapes(quadratures(q.shapes)), backgrounds(quadratures(q.backgrounds)) {}

Prediction Predictor::predict(const Columns& columns, Block block) const {
  ByComponent joint =
      columns.sum_over_features(block, q.components, [&](std::size_t l, const Logs& logs, ByComponent& sums) {
        const double* x = logs.x.data();
        const double* rest = logs.rest.data();
        Values background(logs.x.size());
        double* shared = background.data();
        if (q.selects()) {
          each_lane(background.size(),
                    [=, rule = &backgrounds[l]](std::size_t i) { shared[i] = rule->tilt(x[i], rest[i]).density; });
        }
        for (std::size_t j = 0; j < q.components; ++j) {
          each_lane(background.size(),
                    [=, rule = &shapes[q.at(j, l)], e = q.saliency(j, l), sum = sums[j].data()](std::size_t i) {
                      sum[i] += ln(e * rule->tilt(x[i], rest[i]).density + (1 - e) * shared[i]);
                    });
        }
      });

  const std::vector<double> weights = q.weights();
  Values log_densities(block.count);
  for (std::size_t i = 0; i < block.count; ++i) {
    const double top = (*std::ranges::max_element(joint, {}, [i](const Values& row) { return row[i]; }))[i];
    double total = 0;
    for (std::size_t j = 0; j < q.components; ++j) total += joint[j][i] = weights[j] * std::exp(joint[j][i] - top);
    for (Values& row : joint) row[i] /= total;
    log_densities[i] = top + std::log(total);
  }
  return {std::move(log_densities), std::move(joint)};
}

}  // namespace swaflow::ep
