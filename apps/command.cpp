#include <swaflow/apps/command.hpp>

#include <swaflow/core/url.hpp>
#include <swaflow/pipeline/graph_file.hpp>

namespace swaflow::app {

std::vector<std::string> Arguments::all(std::string_view name) const {
  const auto found = options.find(name);
  return found == options.end() ? std::vector<std::string>{} : found->second;
}

std::string Arguments::get(std::string_view name, const std::string& fallback) const {
  return has(name) ? all(name).back() : fallback;
}

Setting Arguments::setting(std::string_view name) const { return {all(name), all(name).size() > 1, cat("--", name)}; }

int Arguments::number(std::string_view name, int fallback, int least, int most) const {
  int value = fallback;
  if (has(name) && (!Codec<int>::read(setting(name), value) || value < least || value > most)) {
    throw UsageError("--", name, " cannot be ", get(name), ". Expected: whole number, from ", least, " to ", most, ".");
  }
  return value;
}

void apply_options(const Command& command, const Arguments& arguments, GraphSpec& spec) {
  for (const Option& option : command.options) {
    if (!option.key.empty() && arguments.has(option.name)) spec.set(option.key, arguments.setting(option.name));
  }
  for (const std::string& assignment : arguments.all("set")) {
    const std::size_t equals = assignment.find('=');
    if (equals == std::string::npos) throw UsageError("--set takes KEY=VALUE, and '", assignment, "' has no '='.");
    std::string key = assignment.substr(0, equals);
    const bool names_node = std::ranges::count(GraphSpec::keys(), key) > 0 || spec.find(key.substr(0, key.find('.')));
    if (!names_node && spec.find("train")) key.insert(0, "train.");
    Setting value = parse_setting(assignment.substr(equals + 1), "--set");
    std::ranges::transform(value.words, value.words.begin(), without_secrets);
    spec.set(key, value);
  }
}

void set_each(GraphSpec& spec, std::string_view kind, const std::string& parameter, const Setting& value) {
  for (NodeSpec& node : spec.nodes) {
    if (node.kind == kind) node.settings[parameter] = value;
  }
}

Option device_option(const std::string& node) {
  return {"device", "auto|cpu|cuda[:N]", "Where the network runs.", node + ".device"};
}

Option precision_option(const std::string& node) {
  return {"precision", node == "train" ? "auto|fp32|tf32|bf16" : "auto|fp32|tf32|bf16|fp16",
          "auto takes bf16 where the hardware has it.", node + ".precision"};
}

Option plugin_option() { return {"plugin", "FILE.so...", "Load your own nodes and networks."}; }

Option set_option() { return {"set", "KEY=VALUE...", "Set NODE.PARAMETER; 'swaflow graph show' lists the nodes."}; }

}  // namespace swaflow::app
