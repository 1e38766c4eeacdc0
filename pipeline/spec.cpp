#include <swaflow/pipeline/spec.hpp>

#include <algorithm>

namespace swaflow {
namespace {

std::vector<std::string> names_of(const std::vector<NodeSpec>& nodes) {
  std::vector<std::string> names(nodes.size());
  std::ranges::transform(nodes, names.begin(), &NodeSpec::name);
  return names;
}

template <class Number>
Number whole_number(const std::string& key, const Setting& value, Number most) {
  Number number{};
  if (!Codec<Number>::read(value, number) || std::cmp_less(number, 0) || number > most) {
    throw UsageError(located(value.where), "'", key, "' cannot be ", to_string(value),
                     ". Expected: whole number, from 0 to ", most, ".");
  }
  return number;
}

/// Adds each node after those that it reads.
class Builder {
 public:
  Builder(const std::vector<NodeSpec>& nodes, Graph& graph, const Registry& registry)
      : nodes_(nodes), names_(names_of(nodes)), ids_(nodes.size()), graph_(graph), registry_(registry) {}

  Graph::NodeId add(std::size_t index) {
    if (ids_[index]) return *ids_[index];
    const NodeSpec& node = nodes_[index];
    if (const auto again = std::ranges::find(path_, node.name); again != path_.end()) {
      throw UsageError(located(node.where), "there is a cycle: ", join({again, path_.end()}, " reads "), " reads ",
                       node.name, ".");
    }
    const NodeKind& kind = registry_.find(node.kind, node.where);
    for (const char* key : {"name", "from", "concurrency"}) {
      if (!node.settings.contains(key) || kind.description.find(key)) continue;
      throw UsageError(located(node.settings.at(key).where), "'", key, "' is not a parameter. Put it on a line of its ",
                       "own, level with '", node.kind, "'.");
    }
    Blueprint blueprint = kind.make(node.settings, node.where);
    blueprint.name = node.name;
    blueprint.concurrency = node.concurrency;

    path_.push_back(node.name);
    std::vector<Graph::NodeId> inputs;
    if (node.from.empty() && index > 0 && kind.signature.min_inputs > 0) inputs.push_back(add(index - 1));
    for (const std::string& name : node.from) {
      const auto found = std::ranges::find(names_, name);
      if (found == names_.end()) {
        throw UsageError(located(node.where), node.name, " reads '", name, "', and no node has that name.",
                         suggestion(name, names_));
      }
      inputs.push_back(add(found - names_.begin()));
    }
    path_.pop_back();
    return ids_[index].emplace(graph_.add(std::move(blueprint), inputs));
  }

 private:
  const std::vector<NodeSpec>& nodes_;
  std::vector<std::string> names_;
  std::vector<std::optional<Graph::NodeId>> ids_;
  std::vector<std::string> path_;
  Graph& graph_;
  const Registry& registry_;
};

}  // namespace

void GraphSpec::add(NodeSpec node) {
  if (find(node.name)) throw UsageError(located(node.where), "two nodes are named '", node.name, "'. Rename one.");
  for (int copy = 1; node.name.empty() || find(node.name); ++copy) {
    node.name = copy == 1 ? node.kind : cat(node.kind, "_", copy);
  }
  nodes.push_back(std::move(node));
}

void GraphSpec::remove(const std::string& name) {
  const auto gone = std::ranges::find(nodes, name, &NodeSpec::name);
  if (gone == nodes.end()) return;
  const std::string input = !gone->from.empty() ? gone->from.front() : gone == nodes.begin() ? "" : (gone - 1)->name;
  if (gone + 1 != nodes.end() && (gone + 1)->from.empty()) (gone + 1)->from = gone->from;
  nodes.erase(gone);
  for (NodeSpec& node : nodes) std::ranges::replace(node.from, name, input);
}

NodeSpec* GraphSpec::find(std::string_view name) {
  const auto found = std::ranges::find(nodes, name, &NodeSpec::name);
  return found == nodes.end() ? nullptr : &*found;
}

void GraphSpec::set(const std::string& key, const Setting& value) {
  if (key == "seed") {
    seed = whole_number(key, value, std::numeric_limits<std::uint64_t>::max());
    return;
  }
  const std::size_t dot = key.find('.');
  const std::string name = key.substr(0, dot);
  NodeSpec* node = find(name);
  if (!node || dot == std::string::npos) {
    throw UsageError(located(value.where), "'", key, "' is not of the form node.parameter, for a node of this graph.",
                     node ? "" : suggestion(name, names_of(nodes)));
  }
  const std::string parameter = key.substr(dot + 1);
  if (parameter == "concurrency") {
    node->concurrency = whole_number(parameter, value, 1024);
  } else {
    node->settings[parameter] = value;
  }
}

void GraphSpec::build(Graph& graph, const Registry& registry) const {
  Builder builder(nodes, graph, registry);
  for (std::size_t i = 0; i < nodes.size(); ++i) builder.add(i);
  graph.check();
}

}  // namespace swaflow
