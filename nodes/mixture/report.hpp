#pragma once

#include <swaflow/nodes/mixture/features.hpp>

namespace swaflow {

struct ReportedItem {
  std::string name;
  /// Grey, at the mixture's size. Empty for the row of a table.
  cv::Mat pixels;
};

/// A mixture, and the rows that it was fitted to.
struct FittedMixture {
  const MixtureClassifier& model;
  const FeatureInfo& features;
  const Table& table;
  const std::vector<ReportedItem>& items;
  /// Each row's cluster or class.
  const std::vector<int>& groups;
};

/// One offline page, with each cluster's or class's weight, examples and saliency.
void write_mixture_report(const fs::path& path, const FittedMixture& fitted);

}  // namespace swaflow
