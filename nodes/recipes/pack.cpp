#include <swaflow/nodes/recipes/pack.hpp>

#include <swaflow/core/url.hpp>
#include <swaflow/nodes/recipes/built_in.hpp>
#include <swaflow/nodes/sources/read_dataset.hpp>

namespace swaflow {

GraphSpec pack_graph(const PackOptions& options) {
  Settings dataset = options.dataset;
  dataset["path"] = to_setting(options.source);
  const bool crops = options.detector.value_or("none") != "none" ||
                     has_boxes(options.source, ReadDataset::schema().parse(dataset).catalog_options());
  GraphSpec spec = built_in_graph(crops ? "pack_faces" : "pack");
  for (const auto& [name, value] : dataset) spec.set("read_dataset." + name, value);
  const bool has_remote_root = dataset.contains("root") && is_url(to_string(dataset["root"]));
  if ((is_url(options.source.native()) || has_remote_root) && !spec.find("load")) {
    spec.nodes.insert(spec.nodes.begin() + 1, {"load", "load"});
  }
  spec.set("write_shards.out", to_setting(options.out));
  if (crops && options.detector) spec.set("find_faces.detector", to_setting(*options.detector));
  if (options.max_side) {
    spec.set(crops ? "find_faces.max_side" : "limit_size.max_side", *options.max_side);
    if (crops) spec.set("find_faces.at_least", *options.max_side);
  }
  if (!crops) spec.set("decode.at_least", spec.find("limit_size")->settings.at("max_side"));
  return spec;
}

}  // namespace swaflow
