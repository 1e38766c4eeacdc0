#include <swaflow/apps/commands/commands.hpp>
#include <swaflow/core/url.hpp>
#include <swaflow/datasets/shards/shard.hpp>
#include <swaflow/datasets/storage/path_text.hpp>
#include <swaflow/nodes/recipes/built_in.hpp>
#include <swaflow/nodes/recipes/gpu_defaults.hpp>

namespace swaflow::app {
namespace {

/// A second branch from the source, for the other model. Its nodes have the first's names, and then "_against".
void add_other_model(GraphSpec& spec, const Setting& model) {
  std::vector<NodeSpec> branch(spec.nodes.begin() + 1, spec.nodes.end() - 1);
  for (NodeSpec& node : branch) node.name += "_against";
  branch.front().from = {spec.nodes.front().name};
  spec.nodes.back().from = {"infer", "infer_against"};
  spec.nodes.insert(spec.nodes.end() - 1, branch.begin(), branch.end());
  spec.set("infer_against.model", model);
}

GraphSpec graph(const Command& command, const Arguments& arguments) {
  GraphSpec spec = built_in_graph("eval");
  const fs::path split = arguments.words[0];
  spec.set("read_shards.path", to_setting(split));
  const bool is_remote = is_url(split.native());
  const fs::path train = is_remote ? resolved(split).parent_path() / "train" : split / ".." / "train";
  const bool is_whole_bucket = is_remote && resolved(split) == origin_of(split.native());
  if (!is_whole_bucket && !shard_files(train).empty() && resolved(train) != resolved(split))
    spec.set("evaluate.train", to_setting(train));
  edit_with_gpu_defaults(spec, std::bind_front(apply_options, command, arguments));
  if (arguments.has("against")) add_other_model(spec, arguments.setting("against"));
  return spec;
}

}  // namespace

Command eval() {
  return {"eval",
          "DATA/test",
          "Measure a model on a packed split.",
          {"eval data/test", "eval data/test --model run --json", "eval data/test --subset occlusion=list.txt",
           "eval data/test --model run --against bundled"},
          {{"model", "bundled|fast|FILE|RUN", "The default is bundled. fast is a small model.", "infer.model"},
           {"against", "FILE|RUN", "Also compare with this model, on the same images."},
           {"subset", "NAME=LIST...", "Also score the images that a list names.", "evaluate.subsets"},
           {"json", "", "Print one JSON object.", "evaluate.json"},
           {"predictions", "FILE.csv", "Write each image's probabilities.", "evaluate.predictions"},
           {"report", "FILE.html", "Write a page with charts and the most confident mistakes.", "evaluate.report"},
           {"batch-size", "N", "Images at a time (32, or 512 on a GPU).", "batch.size"},
           device_option("infer"),
           precision_option("infer")},
          graph};
}

}  // namespace swaflow::app
