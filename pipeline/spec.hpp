#pragma once

#include <swaflow/pipeline/graph.hpp>
#include <swaflow/pipeline/registry.hpp>

namespace swaflow {

struct NodeSpec {
  std::string kind;
  /// Unique in its graph.
  std::string name{};
  Settings settings{};
  /// The nodes that it reads. If empty, and it is not a source, it reads the node before it.
  std::vector<std::string> from{};
  int concurrency = 0;
  std::string where{};
};

/// A graph as plain data, which is what a graph file holds.
struct GraphSpec {
  std::uint64_t seed = 0;
  std::vector<NodeSpec> nodes{};

  /// Appends the node. Without a name it is called by its kind: "flip", then "flip_2".
  void add(NodeSpec node);
  /// What read the node then reads its input.
  void remove(const std::string& name);
  [[nodiscard]] NodeSpec* find(std::string_view name);
  /// `key` is "seed", "node.parameter" or "node.concurrency".
  void set(const std::string& key, const Setting& value);

  /// Adds the nodes to `graph` and checks it, reading no data. Errors begin with the file and line.
  void build(Graph& graph, const Registry& registry) const;
};

}  // namespace swaflow
