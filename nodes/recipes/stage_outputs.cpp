#include <swaflow/nodes/recipes/stage_outputs.hpp>

#include <swaflow/datasets/tables/words.hpp>

namespace swaflow {

StagedOutputs stage_outputs(GraphSpec& spec) {
  StagedOutputs outputs;
  for (NodeSpec& node : spec.nodes) {
    for (auto& [name, setting] : node.settings) {
      if (!detail::among(name, "out report predictions rows")) continue;
      for (std::string& word : setting.words) word = outputs.add(word);
    }
  }
  for (const NodeSpec& node : spec.nodes) {
    for (const auto& [name, setting] : node.settings) {
      if (name == "exclude") continue;
      for (const std::string& word : setting.words) outputs.require_outside(word);
    }
  }
  return outputs;
}

}  // namespace swaflow
