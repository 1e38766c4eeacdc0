#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>

#include <swaflow/core/launcher.hpp>
#include <swaflow/core/url.hpp>
#include <swaflow/datasets/remote/local_copy.hpp>
#include <swaflow/nodes/inference.hpp>
#include <swaflow/nodes/recipes/label.hpp>
#include <swaflow/pipeline/graph_file.hpp>

#include "bindings.hpp"

namespace swaflow::python {

Registry& registry() {
  static Registry nodes = inference_nodes();
  return nodes;
}

namespace {

void translate_error(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const bool is_usage = dynamic_cast<const UsageError*>(&error) != nullptr;
    const auto make = nb::module_::import_("swaflow._errors").attr("from_library");
    const nb::object raised = make(with_urls(error.what()), is_usage);
    PyErr_SetObject(raised.type().ptr(), raised.ptr());
  }
}

std::optional<std::string> name_of_type(ItemType type) { return type ? std::optional(type_name(*type)) : std::nullopt; }

void bind_schemas(nb::module_& module) {
  nb::class_<Setting>(module, "Setting")
      .def(nb::init<std::vector<std::string>, bool>())
      .def_ro("words", &Setting::words)
      .def_ro("is_list", &Setting::is_list);
  nb::class_<Parameter>(module, "Parameter")
      .def_ro("name", &Parameter::name)
      .def_ro("help", &Parameter::help)
      .def_ro("type", &Parameter::type)
      .def_ro("default", &Parameter::fallback)
      .def_prop_ro("expected", &Parameter::expected)
      .def_prop_ro("choices", [](const Parameter& parameter) { return parameter.rule.choices; })
      .def_prop_ro("required", [](const Parameter& parameter) { return parameter.rule.required; });
  nb::class_<NodeKind>(module, "NodeKind")
      .def_prop_ro("name", [](const NodeKind& kind) { return kind.description.name; })
      .def_prop_ro("help", [](const NodeKind& kind) { return kind.description.help; })
      .def_prop_ro("parameters", [](const NodeKind& kind) { return kind.description.parameters; })
      .def_prop_ro("other_keys", [](const NodeKind& kind) { return kind.description.other_keys; })
      .def_prop_ro("is_source", [](const NodeKind& kind) { return kind.signature.min_inputs == 0; })
      .def_prop_ro("input", [](const NodeKind& kind) { return name_of_type(kind.signature.input); })
      .def_prop_ro("output", [](const NodeKind& kind) { return name_of_type(kind.signature.output); })
      .def("check", [](const NodeKind& kind, const Settings& settings) { kind.make(settings, ""); });
  module.def("node_kinds", [] { return registry().kinds(); });
  module.def("node_kind",
             [](const std::string& name, const std::string& where) { return registry().find(name, where); });
  module.def("load_plugin", [](const std::string& path) { registry().load_plugin(path); });
}

void bind_specs(nb::module_& module) {
  nb::class_<NodeSpec>(module, "NodeSpec")
      .def(nb::init<std::string, std::string, Settings, std::vector<std::string>, int, std::string>())
      .def_ro("kind", &NodeSpec::kind)
      .def_ro("name", &NodeSpec::name)
      .def_ro("settings", &NodeSpec::settings)
      .def_ro("concurrency", &NodeSpec::concurrency)
      .def_ro("where", &NodeSpec::where);
  nb::class_<GraphSpec>(module, "GraphSpec")
      .def(nb::init<>())
      .def_ro("seed", &GraphSpec::seed)
      .def_ro("in_flight", &GraphSpec::in_flight)
      .def_ro("in_flight_megabytes", &GraphSpec::in_flight_megabytes)
      .def_prop_ro(
          "nodes", [](const GraphSpec& spec) { return spec.nodes; }, nb::rv_policy::move)
      .def("add", &GraphSpec::add)
      .def("set", &GraphSpec::set)
      .def("inputs_of",
           [](const GraphSpec& spec, std::size_t node) { return spec.inputs_of(spec.nodes.at(node), registry()); })
      .def("to_yaml", &to_yaml);
  module.def("read_graph", [](const std::string& path) { return read_graph(path); }, WithoutGil());
  module.def("without_secrets", &without_secrets);
  module.def("local_copy", [](const std::string& path) { return local_copy(path).native(); }, WithoutGil());
  module.def("remove_local_copy", [](const std::string& path) { remove_local_copy(path); }, WithoutGil());
  module.def("label_graph", [](bool crops, bool embeddings) { return label_graph({{}, crops, embeddings}); });
}

std::pair<int, int> launched_rank() {
  const Launch launched = launch().value_or(Launch{});
  return {launched.rank, launched.size};
}

}  // namespace
}  // namespace swaflow::python

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param)
  using namespace swaflow::python;
  // A daemon thread may still hold objects when the interpreter ends.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate_error);
  module.attr("version") = SWAFLOW_VERSION;
  module.def("launched_rank", launched_rank);
  module.def("find_model", [](const std::string& name) { return swaflow::find_model(name).string(); });
  bind_schemas(module);
  bind_specs(module);
  bind_samples(module);
  bind_runs(module);
  bind_labeller(module);
}
