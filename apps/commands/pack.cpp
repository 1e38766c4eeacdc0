#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>

#include <swaflow/apps/commands/commands.hpp>

namespace swaflow::app {
namespace {

GraphSpec graph(const Command& command, const Arguments& arguments) {
  if (!arguments.has("out")) throw UsageError("pack needs --out DATA, the folder for the shards.");
  GraphSpec spec = built_in_graph("pack");
  spec.set("read_dataset.path", to_setting(arguments.words[0]));
  if (arguments.has("classes")) {
    std::vector<std::string> names;
    spec.set("read_dataset.classes", to_setting(boost::split(names, arguments.get("classes"), boost::is_any_of(","))));
  }
  apply_options(command, arguments, spec);
  spec.find("decode")->settings.try_emplace("at_least", spec.find("limit_size")->settings.at("max_side"));
  return spec;
}

}  // namespace

Command pack() {
  return {"pack",
          "SOURCE",
          "Turn a data set into HDF5 shards, for training and evaluation.",
          {"pack ferplus --out data", "pack my_faces --out data --valid 0.2", "pack labels.csv --out data"},
          {{"out", "DATA", "The folder for train, valid and test.", "write_shards.out"},
           {"format", "ferplus|fer2013|rafdb|affectnet|folder|csv", "The layout, if it is not recognised.",
            "read_dataset.format"},
           {"valid", "SHARE|none", "The share set aside where there is no valid split (0.1). none trains on valid too.",
            "read_dataset.valid"},
           {"classes", "A,B,C", "Names for classes that are numbers, in the order of the numbers."},
           {"max-side", "N", "Shrink larger images to this (256).", "limit_size.max_side"},
           {"seed", "N", "Decides which images are set aside (0).", "seed"},
           {"overwrite", "", "Start again.", "write_shards.overwrite"}},
          graph};
}

}  // namespace swaflow::app
