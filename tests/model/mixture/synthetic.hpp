#pragma once

#include <algorithm>
#include <numeric>
#include <random>

#include <swaflow/core/random.hpp>
#include <swaflow/model/mixture/classifier.hpp>

namespace swaflow::test {

using Shapes = std::vector<Mixture::Shape>;

inline double log_beta_function(double a, double b) { return std::lgamma(a) + std::lgamma(b) - std::lgamma(a + b); }

/// A known mixture to draw tables from.
struct Truth {
  std::vector<int> sizes;
  std::vector<Shapes> clusters;
  /// By cluster and feature: whether it differs from the background.
  std::vector<std::vector<bool>> relevant{};

  [[nodiscard]] double weight(std::size_t j) const { return sizes[j] / std::reduce(sizes.begin(), sizes.end(), 0.0); }

  [[nodiscard]] LabelledTable draw(Random& random, double times = 1) const {
    LabelledTable data;
    for (std::size_t j = 0; j < sizes.size(); ++j) {
      for (int i = 0; i < sizes[j] * times; ++i) {
        std::vector<float> row;
        for (const auto [alpha, beta] : clusters[j]) {
          const double part = std::gamma_distribution(alpha)(random);
          row.push_back(float(part / (part + std::gamma_distribution(beta)(random))));
        }
        data.table.add(row);
        data.labels.push_back(int(j));
      }
    }
    return data;
  }

  [[nodiscard]] double log_density(std::span<const float> row) const {
    double total = 0;
    for (std::size_t j = 0; j < sizes.size(); ++j) {
      double sum = 0;
      for (std::size_t l = 0; l < row.size(); ++l) {
        const auto [alpha, beta] = clusters[j][l];
        sum += (alpha - 1) * std::log(row[l]) + (beta - 1) * std::log(1.0 - row[l]) - log_beta_function(alpha, beta);
      }
      total += weight(j) * std::exp(sum);
    }
    return std::log(total);
  }
};

/// Adds eight features that all clusters share.
inline Truth with_noise(Truth truth) {
  for (Shapes& cluster : truth.clusters) {
    truth.relevant.emplace_back(cluster.size(), true).resize(cluster.size() + 8);
    for (int twice = 0; twice < 2; ++twice) cluster.insert(cluster.end(), {{2, 3}, {1.5, 0.8}, {5, 5}, {1, 1}});
  }
  return truth;
}

/// Four clusters, each of which has `width` features of its own, alternately `shape` and its mirror image.
inline Truth own_features(int size, std::size_t features, std::size_t width, Mixture::Shape shape) {
  Truth truth{std::vector(4, size), std::vector(4, Shapes(features, {3, 3})),
              std::vector(4, std::vector<bool>(features))};
  for (std::size_t l = 0; l < 4 * width; ++l) {
    truth.clusters[l / width][l] = l % width % 2 == 0 ? shape : Mixture::Shape{shape.beta, shape.alpha};
    truth.relevant[l / width][l] = true;
  }
  return truth;
}

inline const Truth one_cluster{{600}, {{{2, 3}, {1.5, 0.8}, {5, 5}, {1, 1}, {20, 6}}}, {std::vector<bool>(5)}};
inline const Truth two_clusters =
    with_noise({{400, 400}, {{{10, 15}, {21, 12}, {30, 8}}, {{25, 8}, {10, 30}, {12, 20}}}});
inline const Truth four_clusters = with_noise({{400, 300, 200, 100},
                                               {{{10, 30}, {10, 30}, {20, 20}},
                                                {{30, 10}, {10, 30}, {8, 32}},
                                                {{10, 30}, {30, 10}, {32, 8}},
                                                {{30, 10}, {30, 10}, {20, 20}}}});
inline const Truth few_own_features = own_features(150, 16, 3, {24, 8});
inline const Truth many_own_features = own_features(50, 60, 12, {8, 4});

/// How close a fit is to the truth.
struct Recovery {
  double accuracy = 1, shape_error = 0, weight_error = 0, least_relevant = 1;
  /// The largest saliency of an irrelevant feature; the mean for localized selection, where single ones stray.
  double irrelevant = 0;
  /// The true mean log density of fresh rows, less the fit's.
  double gap = 0;

  [[nodiscard]] bool meets(const Recovery& bar) const {
    return accuracy >= bar.accuracy && shape_error <= bar.shape_error && weight_error <= bar.weight_error &&
           least_relevant >= bar.least_relevant && irrelevant <= bar.irrelevant && gap <= bar.gap;
  }
  friend std::ostream& operator<<(std::ostream& out, const Recovery& r) {
    return out << "accuracy " << r.accuracy << ", shape error " << r.shape_error << ", weight error " << r.weight_error
               << ", relevant " << r.least_relevant << ", irrelevant " << r.irrelevant << ", gap " << r.gap;
  }
};

inline double mean(const std::vector<double>& values) {
  return values.empty() ? 0 : std::reduce(values.begin(), values.end()) / double(values.size());
}

/// The mixture must have as many components as the truth.
inline Recovery recovery(const Mixture& mixture, const Truth& truth, const LabelledTable& fresh) {
  const std::size_t count = truth.sizes.size();
  const std::vector<Membership> members = mixture.assign(fresh.table);
  Recovery result;
  std::vector shared(count, std::vector<int>(count));
  for (std::size_t i = 0; i < members.size(); ++i) {
    ++shared[fresh.labels[i]][members[i].cluster];
    result.gap += (truth.log_density(fresh.table[i]) - members[i].log_density) / double(members.size());
  }
  std::vector<std::size_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::vector<std::size_t> match;
  int most = -1;
  do {
    int right = 0;
    for (std::size_t j = 0; j < count; ++j) right += shared[j][order[j]];
    if (right > most) match = order;
    most = std::max(most, right);
  } while (std::ranges::next_permutation(order).found);
  result.accuracy = most / double(members.size());

  std::vector<double> errors;
  std::vector<double> irrelevant;
  for (std::size_t j = 0; j < count; ++j) {
    result.weight_error = std::max(result.weight_error, std::abs(mixture.weights()[match[j]] - truth.weight(j)));
    const std::vector<double> saliency = mixture.saliency(match[j]);
    for (std::size_t l = 0; l < saliency.size(); ++l) {
      if (!truth.relevant[j][l]) {
        irrelevant.push_back(saliency[l]);
        continue;
      }
      result.least_relevant = std::min(result.least_relevant, saliency[l]);
      errors.push_back(std::abs(mixture.shape(match[j], l).alpha / truth.clusters[j][l].alpha - 1));
      errors.push_back(std::abs(mixture.shape(match[j], l).beta / truth.clusters[j][l].beta - 1));
    }
  }
  result.shape_error = mean(errors);
  result.irrelevant =
      mixture.posterior().selection == Selection::global ? std::ranges::max(irrelevant) : mean(irrelevant);
  return result;
}

}  // namespace swaflow::test
