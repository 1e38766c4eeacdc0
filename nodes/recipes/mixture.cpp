#include <swaflow/nodes/recipes/mixture.hpp>

#include <swaflow/datasets/remote/paths.hpp>
#include <swaflow/datasets/shards/shard.hpp>
#include <swaflow/datasets/tables/words.hpp>
#include <swaflow/nodes/recipes/built_in.hpp>

namespace swaflow {
namespace {

bool is_table(const fs::path& data) {
  return !is_folder(data) && detail::among(detail::lowered(data.extension().string()), ".csv .tsv .txt");
}

void require_exists(const fs::path& data) {
  if (!path_exists(data)) throw Error(data, ": there is no such file or folder.");
}

GraphSpec clustering_nodes(const fs::path& data) {
  if (is_table(data)) {
    GraphSpec spec = built_in_graph("cluster_table");
    spec.set("read_table.path", to_setting(data));
    return spec;
  }
  GraphSpec spec;
  std::vector<std::string> sources;
  for (const fs::path& split : {data, data / "train", data / "valid", data / "test"}) {
    if (shard_files(split).empty()) continue;
    spec.add({.kind = "read_shards", .settings = {{"path", to_setting(split)}}});
    sources.push_back(spec.nodes.back().name);
  }
  if (sources.empty()) {
    spec = built_in_graph("cluster_images");
    spec.set("walk.inputs", to_setting(data));
    return spec;
  }
  for (const NodeSpec& node : built_in_graph("cluster_shards").nodes) spec.add(node);
  spec.find("lbp")->from = sources;
  return spec;
}

}  // namespace

GraphSpec mixture_classifier_graph(const fs::path& data, const fs::path& model) {
  require_exists(data);
  if (is_table(data)) throw UsageError("the rows of a table can only be clustered. Add --unsupervised.");
  if (shard_files(data / "train").empty()) {
    throw Error(data, " holds no train split. Make one with 'swaflow pack', or cluster it with --unsupervised.");
  }
  if (shard_files(data / "valid").empty()) {
    throw Error(data, " has no valid split, which a mixture is calibrated on. Pack it again, with --valid 0.2.");
  }
  GraphSpec spec = built_in_graph("mixture");
  spec.set("read_train.path", to_setting(data / "train"));
  spec.set("read_valid.path", to_setting(data / "valid"));
  spec.set("fit_mixture.out", to_setting(model));
  return spec;
}

GraphSpec clustering_graph(const fs::path& data, const fs::path& model) {
  require_exists(data);
  GraphSpec spec = clustering_nodes(data);
  spec.set("find_clusters.out", to_setting(model));
  spec.set("find_clusters.report", to_setting(fs::path(model).replace_extension(".html")));
  return spec;
}

}  // namespace swaflow
