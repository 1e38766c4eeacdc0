#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/task_arena.h>

#include <swaflow/model/mixture/laplace.hpp>
#include <swaflow/model/mixture/moments.hpp>
#include <swaflow/tests/model/mixture/synthetic.hpp>
#include <swaflow/tests/support.hpp>

namespace swaflow::test {
namespace {

using testing::DoubleNear;
using testing::FloatNear;
using testing::HasSubstr;
using testing::Pointwise;

/// SWAFLOW_MIXTURE_SEEDS=20 runs the whole study, and prints each result.
const char* const asked_seeds = std::getenv("SWAFLOW_MIXTURE_SEEDS");
const int seeds = asked_seeds != nullptr ? std::stoi(asked_seeds) : 3;

TEST(SpecialFunctions, AgreeWithTheStandardLibraryAndKnownValues) {
  Random random(1);
  for (int i = 0; i < 2000; ++i) {
    const double t = random.uniform(-25, 25);
    const double x = std::exp(t);
    EXPECT_NEAR(ep::bounded_exp(t) / x, 1, 2e-11);
    EXPECT_NEAR(ep::ln(x), std::log(x), 1e-14);
    EXPECT_NEAR(ep::log_gamma(x), std::lgamma(x), 1e-13 * (1 + std::abs(std::lgamma(x))));
    EXPECT_NEAR(ep::polygamma(x + 1).digamma - ep::polygamma(x).digamma, 1 / x, 1e-13 * (1 + 1 / x));
  }
  EXPECT_NEAR(ep::polygamma(1).digamma, -std::numbers::egamma, 1e-13);
  EXPECT_NEAR(ep::polygamma(1).trigamma, std::numbers::pi * std::numbers::pi / 6, 1e-13);
}

TEST(GeneralizedDirichlet, GivesEachPartsShareOfWhatIsLeft) {
  EXPECT_THAT(generalized_dirichlet(std::vector<float>{3, 0, 1, 4}, 0.5),
              Pointwise(FloatNear(1e-5F), {0.35F, 0.076923F, 0.25F}));
  EXPECT_EQ(generalized_dirichlet(std::vector<float>{1, 0, 0}), (std::vector<float>{1, 0}));
  EXPECT_THAT(message_of([] { return generalized_dirichlet(std::vector<float>{1, -1}); }), HasSubstr("part 2 is -1"));
}

TEST(MomentMatching, ProjectsABeta) {
  EXPECT_THAT(ep::BetaProjection({3, 7}).change(0.8), Pointwise(DoubleNear(1e-5), {0.522593, -0.319423}));
  EXPECT_THAT(ep::BetaProjection({2, 1e7}).change(0), Pointwise(DoubleNear(1e-5), {0.0, 1.0}));
}

TEST(MomentMatching, ProjectsAGaussian) {
  const ep::Quadrature rule(ep::Gaussian{40, -30, 50}.centred_on({std::log(2), std::log(5)}));
  const ep::Tilted tilted = rule.tilt(std::log(0.2), std::log(0.8));
  EXPECT_NEAR(std::log(tilted.density), 0.877198, 1e-5);
  const auto [a11, a12, a22, h1, h2] = rule.unwhiten(ep::gaussian_change(tilted, 0.7));
  EXPECT_THAT((std::vector{a11, a12, a22, h1, h2}),
              Pointwise(DoubleNear(1e-5), {1.650036, -1.075994, 0.619767, -0.832655, 0.759497}));
}

TEST(Mixture, ClassicalEpMatchesTheExactPosteriorOfOneBeta) {
  Random random(1);
  const Table table = Truth{{100}, {{{2, 5}}}}.draw(random).table;
  const Mixture mixture = fit_mixture(table, {.selection = Selection::none, .truncation = 1, .blocks = 100});
  const ep::Gaussian q = mixture.posterior().shapes.front();

  ep::Statistics data;
  for (std::size_t i = 0; i < 100; ++i)
    data = data + ep::Statistics{1, std::log(table[i][0]), std::log(1 - table[i][0])};
  const ep::Gaussian prior = ep::feature_priors(table).front();
  double mass = 0;
  std::array<double, 2> sum{};
  std::array<double, 2> squares{};
  for (int cell = 0; cell < 200 * 200; ++cell) {
    const auto [row, column] = std::div(cell, 200);
    const std::array t{std::log(2) - 2 + row / 50.0, std::log(5) - 2 + column / 50.0};
    const ep::Gaussian pull = prior.centred_on(t);
    const double alpha = std::exp(t[0]);
    const double beta = std::exp(t[1]);
    const double p =
        std::exp((alpha - 1) * data.log_x + (beta - 1) * data.log_rest - 100 * log_beta_function(alpha, beta) +
                 t[0] * (prior.h1 - pull.h1 / 2) + t[1] * (prior.h2 - pull.h2 / 2));
    mass += p;
    for (const int d : {0, 1}) {
      sum[d] += p * t[d];
      squares[d] += p * t[d] * t[d];
    }
  }
  for (const int d : {0, 1}) {
    const double exact = sum[d] / mass;
    EXPECT_NEAR(q.mean()[d], exact, 0.005);
    const double variance = (d == 0 ? q.a22 : q.a11) / q.determinant();
    EXPECT_NEAR(std::sqrt(variance / (squares[d] / mass - exact * exact)), 1, 0.03);
  }
}

TEST(Mixture, SharedSitesAgreeWithOneSiteASample) {
  Random random(1);
  const Table table = two_clusters.draw(random, 0.375).table;
  const auto shapes = [&](int blocks) {
    const Mixture mixture = fit_mixture(table, {.selection = Selection::global, .truncation = 4, .blocks = blocks});
    EXPECT_EQ(mixture.components(), 2);
    const std::size_t first = mixture.assign(table).front().cluster;
    std::vector<double> logs;
    for (std::size_t i = 0; i < 6; ++i) {
      const auto [alpha, beta] = mixture.shape((first + i / 3) % mixture.components(), i % 3);
      logs.insert(logs.end(), {std::log(alpha), std::log(beta)});
    }
    return logs;
  };
  const std::vector<double> classical = shapes(300);
  EXPECT_THAT(shapes(8), Pointwise(DoubleNear(std::log(1.02)), classical));
  EXPECT_THAT(shapes(1), Pointwise(DoubleNear(std::log(1.02)), classical));
}

/// One seed in ten may miss the bar.
void expect_recovery(const Truth& truth, Selection selection, const Recovery& bar, int runs = seeds, double times = 1) {
  int misses = 0;
  std::string report;
  for (int seed = 0; seed < runs; ++seed) {
    Random random(seed);
    const MixtureOptions options{.selection = selection, .seed = random()};
    const Mixture mixture = fit_mixture(truth.draw(random, times).table, options);
    const bool counted = mixture.components() == truth.sizes.size();
    const Recovery result = counted ? recovery(mixture, truth, truth.draw(random, 5 * times)) : Recovery{};
    const bool good = counted && result.meets(bar);
    misses += good ? 0 : 1;
    report += cat("seed ", seed, ": ", mixture.components(), " components, ", result, good ? "\n" : " (missed)\n");
  }
  if (asked_seeds != nullptr) std::cout << report;
  EXPECT_LE(misses, runs / 10) << report;
}

TEST(Recovery, TwoClusters) { expect_recovery(two_clusters, Selection::global, {0.99, 0.18, 0.02, 0.9, 0.3, 0.07}); }
TEST(Recovery, FourClusters) { expect_recovery(four_clusters, Selection::global, {0.99, 0.18, 0.02, 0.9, 0.3, 0.07}); }
TEST(Recovery, OneCluster) { expect_recovery(one_cluster, Selection::global, {.irrelevant = 0.3, .gap = 0.05}); }
TEST(Recovery, FewOwnFeatures) {
  expect_recovery(few_own_features, Selection::localized, {0.95, 0.25, 0.03, 0.85, 0.15, 0.15});
}
TEST(Recovery, ManyOwnFeatures) {
  expect_recovery(many_own_features, Selection::localized, {0.95, 0.27, 0.04, 0.7, 0.25, 1.4});
}
TEST(Recovery, ManyRows) {
  if (asked_seeds == nullptr) GTEST_SKIP() << "slow: set SWAFLOW_MIXTURE_SEEDS";
  expect_recovery(four_clusters, Selection::global, {0.99, 0.04, 0.01, 0.9, 0.1, 0.01}, 3, 28);
}

TEST(Recovery, LocalizedSelectionPredictsBetterThanGlobal) {
  for (const Truth& truth : {few_own_features, many_own_features}) {
    int wins = 0;
    for (int seed = 0; seed < seeds; ++seed) {
      Random random(seed);
      const Table table = truth.draw(random).table;
      const Table fresh = truth.draw(random, 5).table;
      const auto held_out = [&](Selection selection) {
        double total = 0;
        for (const Membership& row : fit_mixture(table, {.selection = selection}).assign(fresh))
          total += row.log_density;
        return total;
      };
      wins += held_out(Selection::localized) > held_out(Selection::global) ? 1 : 0;
    }
    if (asked_seeds != nullptr) std::cout << wins << " wins\n";
    EXPECT_GE(wins, seeds - seeds / 10);
  }
}

TEST(Mixture, FindsClustersWithoutSelection) {
  Random random(1);
  const Mixture mixture = fit_mixture(two_clusters.draw(random).table, {.selection = Selection::none});
  ASSERT_EQ(mixture.components(), 2);
  EXPECT_GT(recovery(mixture, two_clusters, two_clusters.draw(random)).accuracy, 0.99);
  EXPECT_THAT(mixture.saliency(), testing::Each(DoubleNear(1, 1e-12)));
}

TEST(Mixture, IsTheSameBitForBitOnAnyNumberOfThreads) {
  Random random(1);
  // Enough features, and rows a block, for every loop to be split.
  const Table table = own_features(140, 260, 2, {8, 4}).draw(random).table;
  const tbb::global_control allow(tbb::global_control::max_allowed_parallelism, 5);
  const auto fit = [&](int threads) {
    return tbb::task_arena(threads).execute([&] {
      const Mixture mixture = fit_mixture(table, {.truncation = 4, .blocks = 1, .final_sweeps = 2});
      return std::pair(mixture.posterior(), mixture.assign(table).back().log_density);
    });
  };
  const auto alone = fit(1);
  EXPECT_TRUE(fit(2) == alone);
  EXPECT_TRUE(fit(5) == alone);

  Table last;
  last.add(table[table.rows() - 1]);
  EXPECT_EQ(Mixture(alone.first).assign(last).front().log_density, alone.second);
}

TEST(Mixture, ReportsProgressAndStopsWhenAsked) {
  Random random(1);
  const Table table = two_clusters.draw(random).table;
  std::stop_source source;
  int sweeps = 0;
  const auto progress = [&](const MixtureProgress& now) {
    EXPECT_EQ(now.sweep, ++sweeps);
    if (sweeps == 2) source.request_stop();
  };
  EXPECT_THROW(fit_mixture(table, {.stop = source.get_token(), .progress = progress}), FitStopped);
  EXPECT_EQ(sweeps, 2);
}

void expect_sound(const Mixture& mixture, const Table& table) {
  const auto is_probability = testing::AllOf(testing::Ge(0), testing::Le(1));
  EXPECT_NEAR(mean(mixture.weights()) * double(mixture.components()), 1, 1e-9);
  EXPECT_THAT(mixture.saliency(0), testing::Each(is_probability));
  for (const ep::Gaussian& shape : mixture.posterior().shapes) ASSERT_TRUE(shape.proper());
  for (const Membership& row : mixture.assign(table)) {
    ASSERT_TRUE(std::isfinite(row.log_density));
    ASSERT_THAT(row.responsibilities, testing::Each(is_probability));
  }
}

TEST(Degenerate, ConstantFeaturesAndZerosLeaveTheClustersAsTheyAre) {
  Random random(1);
  const LabelledTable data = two_clusters.draw(random, 0.5);
  Table table;
  for (std::size_t i = 0; i < data.table.rows(); ++i) {
    std::vector<float> row{0, 1, 0.3F};
    row.insert(row.end(), data.table[i].begin(), data.table[i].end());
    table.add(row);
  }
  for (const Selection selection : {Selection::none, Selection::global, Selection::localized}) {
    const Mixture mixture = fit_mixture(table, {.selection = selection});
    expect_sound(mixture, table);
    EXPECT_EQ(mixture.components(), 2);
    const std::vector<Membership> members = mixture.assign(table);
    for (std::size_t i = 0; i < members.size(); ++i) {
      ASSERT_EQ(members[i].cluster == members[0].cluster, data.labels[i] == 0);
    }
  }
}

TEST(Degenerate, AnyTableGivesFiniteResultsOnAnyRows) {
  const std::vector<float> awkward{0, 1, 0.5F, 1e-30F, 2e-6F, 0.99999F};
  for (int seed = 0; seed < 20 * seeds; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const auto draw = [&](int rows, int kinds) {
      Table table;
      for (int i = 0; i < rows; ++i) {
        std::vector<float> row(4);
        for (std::size_t l = 0; l < row.size(); ++l) {
          row[l] = kinds > 6 && random.chance(0.7) ? float(random.uniform()) : awkward[(l + random.below(kinds)) % 6];
        }
        table.add(row);
      }
      return table;
    };
    const Table table = draw(std::array{1, 2, 3, 45, 200}[seed % 5], std::array{1, 2, 6, 7}[seed % 4]);
    const Mixture mixture = fit_mixture(table, {.selection = Selection(seed % 3), .seed = random()});
    expect_sound(mixture, table);
    expect_sound(mixture, draw(20, 7));
    if (seed % 4 == 0) {
      EXPECT_EQ(mixture.components(), 1) << "the rows are all the same";
    }
  }
}

TEST(Degenerate, BadInputIsRefused) {
  Table table;
  EXPECT_THAT(message_of([&] { return fit_mixture(table); }), HasSubstr("no rows"));
  table.add(std::vector{0.1F, 0.2F});
  const auto refusal = [&](const std::vector<float>& row) { return message_of([&] { table.add(row); }); };
  EXPECT_THAT(refusal({0.1F, NAN}), HasSubstr("row 2, column 2: nan is not a proportion"));
  EXPECT_THAT(refusal({1.5F, 0}), HasSubstr("row 2, column 1: 1.5"));
  EXPECT_THAT(refusal({0.5F}), HasSubstr("row 2 has 1 values"));
  EXPECT_EQ(table.rows(), 1);
  EXPECT_THROW(fit_mixture(table, {.truncation = 0}), UsageError);
  EXPECT_THROW(fit_mixture(table, {.concentration = NAN}), UsageError);
  EXPECT_THROW(fit_mixture(table, {.blocks = 0}), UsageError);
  Table narrow;
  narrow.add(std::vector{0.1F});
  EXPECT_THAT(message_of([&] { return fit_mixture(table).assign(narrow); }), HasSubstr("fitted to rows of 2"));
}

}  // namespace
}  // namespace swaflow::test
