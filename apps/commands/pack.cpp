#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>

#include <swaflow/apps/commands/commands.hpp>
#include <swaflow/apps/parts.hpp>
#include <swaflow/nodes/recipes/pack.hpp>
#include <swaflow/pipeline/graph_file.hpp>

namespace swaflow::app {
namespace {

/// The settings of one node that the options and --set give. They decide which graph is built.
Settings settings_of(const std::string& node, const Command& command, const Arguments& arguments) {
  const std::string prefix = node + '.';
  Settings settings;
  for (const Option& option : command.options) {
    if (option.key.starts_with(prefix) && arguments.has(option.name))
      settings[option.key.substr(prefix.size())] = arguments.setting(option.name);
  }
  for (const std::string& assignment : arguments.all("set")) {
    const std::size_t equals = assignment.find('=');
    if (!assignment.starts_with(prefix) || equals == std::string::npos) continue;
    settings[assignment.substr(prefix.size(), equals - prefix.size())] =
        parse_setting(assignment.substr(equals + 1), "--set");
  }
  return settings;
}

GraphSpec graph(const Command& command, const Arguments& arguments) {
  if (!arguments.has("out")) throw UsageError("pack needs --out DATA, the folder for the shards.");
  PackOptions options{.source = arguments.words[0],
                      .out = arguments.get("out"),
                      .dataset = settings_of("read_dataset", command, arguments)};
  if (arguments.has("classes")) {
    std::vector<std::string> names;
    options.dataset["classes"] = to_setting(boost::split(names, arguments.get("classes"), boost::is_any_of(",")));
  }
  if (arguments.has("no-videos")) options.dataset["videos"] = to_setting(false);
  if (arguments.has("detector")) options.detector = arguments.get("detector");
  if (arguments.has("max-side")) options.max_side = arguments.setting("max-side");
  const Settings limit = settings_of("limit_size", command, arguments);
  if (limit.contains("max_side")) options.max_side = limit.at("max_side");
  GraphSpec spec = pack_graph(options);
  apply_options(command, arguments, spec);
  apply_part(arguments, spec, "read_dataset", {"write_shards.out"}, fs::file_type::directory);
  return spec;
}

}  // namespace

Command pack() {
  return {
      "pack",
      "SOURCE",
      "Turn a data set into HDF5 shards, for training and evaluation.",
      {"pack ferplus --out data", "pack my_faces.zip --out data --valid 0.1 --test 0.2",
       "pack labels.csv --root images --group-by person --out data", "pack ~/Pictures --detector yunet --out faces"},
      {{"out", "DATA", "The folder for train, valid and test.", "write_shards.out"},
       {"valid", "FRACTION|none",
        "The fraction held out where there is no valid split (0.1). none trains on valid too.", "read_dataset.valid"},
       {"test", "FRACTION", "The fraction held out where there is no test split (0).", "read_dataset.test"},
       {"group-by", "COLUMN|REGEX|none", "What a held-out split keeps together, besides near copies.",
        "read_dataset.group_by"},
       {"seed", "N", "Decides which images are held out (0).", "seed"},
       {"limit", "N", "Pack only this many images, from every split and class.", "read_dataset.limit"},
       {"exclude", "GLOB...", "Leave out these files and folders.", "read_dataset.exclude"},
       {"format", "NAME",
        "parquet, ferplus, fer2013, rafdb, affectnet, csv, yolo, webdataset or folder, if it is not recognised.",
        "read_dataset.format"},
       {"class-level", "N", "The level of folders that names the classes, from 1. 0 for no labels.",
        "read_dataset.class_level"},
       {"classes", "A,B,C", "Names for classes that are numbers, in the order of the numbers."},
       {"keep-classes", "", "Take the classes as written: a single one, a likely typo, or -1.",
        "read_dataset.keep_classes"},
       {"path-column", "NAME", "A table's column of image paths.", "read_dataset.path_column"},
       {"label-column", "NAME", "A table's column of labels.", "read_dataset.label_column"},
       {"root", "DIR", "Where a table's paths start.", "read_dataset.root"},
       {"boxes", "pixels|fractions|percent|none", "The unit of a table's boxes.", "read_dataset.boxes"},
       {"fps", "N", "The frames to take from each second of a video (2). 0 takes every frame.", "read_dataset.fps"},
       {"no-videos", "", "Take no frames from videos."},
       {"max-side", "N", "Shrink larger images to this (256)."},
       {"detector", "yunet|cascade|FILE|none",
        "The images are photos: store their faces. Boxes in the data need no option."},
       part_option(),
       {"overwrite", "", "Start again. The old shards stay until the new ones are finished.",
        "write_shards.overwrite"}},
      graph};
}

}  // namespace swaflow::app
