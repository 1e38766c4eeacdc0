#include <swaflow/pipeline/spec.hpp>

#include <algorithm>

#include <swaflow/core/url.hpp>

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

/// A source of items of any type, so that its readers raise no further fault.
constexpr Signature unknown_signature{.min_inputs = 0, .max_inputs = 0};
constexpr int max_concurrency = 1024;
constexpr std::size_t max_in_flight = 1 << 20;

/// Adds each node after those that it reads. A node with a fault gets a stand-in, so that the others are still checked.
class Builder {
 public:
  Builder(const GraphSpec& spec, Graph& graph, const Registry& registry)
      : spec_(spec),
        names_(names_of(spec.nodes)),
        ids_(spec.nodes.size()),
        graph_(graph),
        registry_(std::make_shared<const Registry>(registry)) {}

  void build() {
    for (std::size_t i = 0; i < spec_.nodes.size(); ++i) add(i);
    // A missing edge leaves its writer unread, which is the same fault.
    if (has_all_edges_) attempt([&] { graph_.check(); });
    if (!faults_.empty()) throw UsageError(join(faults_, "\n"));
  }

 private:
  /// False if it has recorded a fault.
  bool attempt(const std::function<void()>& step) try {
    step();
    return true;
  } catch (const UsageError& error) {
    faults_.emplace_back(error.what());
    return false;
  }

  Graph::NodeId add(std::size_t index) {
    if (ids_[index]) return *ids_[index];
    const NodeSpec& node = spec_.nodes[index];
    const NodeKind* kind = nullptr;
    attempt([&] { kind = &registry_->find(node.kind, node.where); });
    Blueprint blueprint;
    const bool is_made = kind && attempt([&] { blueprint = make(*kind, node); });
    if (kind && !is_made) blueprint = stand_in(node, kind->signature);

    path_.push_back(node.name);
    std::vector<Graph::NodeId> inputs;
    bool is_wired = kind != nullptr;
    for (const std::string& name : spec_.inputs_of(node, *registry_)) {
      if (!attempt([&] { inputs.push_back(add(index_of(name, node))); })) is_wired = false;
    }
    path_.pop_back();

    if (is_wired) attempt([&] { ids_[index] = graph_.add(std::move(blueprint), inputs); });
    if (ids_[index]) return *ids_[index];
    has_all_edges_ = false;
    return ids_[index].emplace(graph_.add(stand_in(node, unknown_signature), {}));
  }

  Blueprint make(const NodeKind& kind, const NodeSpec& node) const {
    for (const char* key : {"name", "from", "concurrency"}) {
      if (!node.settings.contains(key) || kind.description.find(key)) continue;
      throw UsageError(located(node.settings.at(key).where), "'", key, "' is not a parameter. Put it on a line of its ",
                       "own, level with '", node.kind, "'.");
    }
    Settings settings = node.settings;
    for (auto& [key, setting] : settings) std::ranges::transform(setting.words, setting.words.begin(), without_secrets);
    Blueprint blueprint = kind.make(settings, node.where);
    blueprint.name = node.name;
    blueprint.concurrency = node.concurrency;
    blueprint.registry = registry_;
    return blueprint;
  }

  static Blueprint stand_in(const NodeSpec& node, const Signature& signature) {
    return {.node = std::make_unique<Node>(), .signature = signature, .name = node.name, .where = node.where};
  }

  [[nodiscard]] std::size_t index_of(const std::string& name, const NodeSpec& reader) const {
    const auto found = std::ranges::find(names_, name);
    if (found == names_.end()) {
      throw UsageError(located(reader.where), reader.name, " reads '", name, "', and no node has that name.",
                       suggestion(name, names_));
    }
    const std::size_t index = found - names_.begin();
    if (const auto again = std::ranges::find(path_, name); again != path_.end()) {
      throw UsageError(located(spec_.nodes[index].where), "there is a cycle: ", join({again, path_.end()}, " reads "),
                       " reads ", name, ".");
    }
    return index;
  }

  const GraphSpec& spec_;
  std::vector<std::string> names_;
  std::vector<std::optional<Graph::NodeId>> ids_;
  std::vector<std::string> path_;
  std::vector<std::string> faults_;
  bool has_all_edges_ = true;
  Graph& graph_;
  std::shared_ptr<const Registry> registry_;
};

}  // namespace

const std::vector<std::string>& GraphSpec::keys() {
  static const std::vector<std::string> all{"seed", "in_flight", "in_flight_megabytes"};
  return all;
}

GraphOptions GraphSpec::options(GraphOptions base) const {
  base.seed = seed;
  base.in_flight = in_flight;
  base.in_flight_bytes = in_flight_megabytes << 20;
  return base;
}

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
  if (key == "seed") seed = whole_number(key, value, std::numeric_limits<std::uint64_t>::max());
  if (key == "in_flight") in_flight = whole_number(key, value, max_in_flight);
  if (key == "in_flight_megabytes") in_flight_megabytes = whole_number(key, value, max_in_flight);
  if (std::ranges::count(keys(), key) > 0) return;
  const std::size_t dot = key.find('.');
  const std::string name = key.substr(0, dot);
  NodeSpec* node = find(name);
  if (!node || dot == std::string::npos) {
    throw UsageError(located(value.where), "'", key, "' is not of the form node.parameter, for a node of this graph.",
                     node ? "" : suggestion(name, names_of(nodes)));
  }
  const std::string parameter = key.substr(dot + 1);
  if (parameter == "concurrency") {
    node->concurrency = whole_number(parameter, value, max_concurrency);
  } else {
    node->settings[parameter] = value;
  }
}

std::vector<std::string> GraphSpec::inputs_of(const NodeSpec& node, const Registry& registry) const {
  const auto kind = registry.kinds().find(node.kind);
  const bool is_source = kind != registry.kinds().end() && kind->second.signature.min_inputs == 0;
  if (node.from.empty() && &node != nodes.data() && !is_source) return {(&node - 1)->name};
  return node.from;
}

void GraphSpec::build(Graph& graph, const Registry& registry) const { Builder(*this, graph, registry).build(); }

}  // namespace swaflow
