#include <swaflow/nodes/recipes/distill.hpp>

#include <swaflow/datasets/remote/paths.hpp>
#include <swaflow/datasets/shards/shard.hpp>
#include <swaflow/nodes/recipes/built_in.hpp>

namespace swaflow {

Settings teacher_settings(const std::vector<std::string>& teachers) {
  Settings settings{{"model", to_setting(teachers.at(0))}};
  if (teachers.size() > 1) settings["ensemble"] = to_setting(std::vector(teachers.begin() + 1, teachers.end()));
  return settings;
}

GraphSpec distill_graph(const fs::path& data, const std::vector<std::string>& teachers, int views) {
  GraphSpec spec = built_in_graph("distill");
  spec.set("read_shards.path", to_setting(training_split(data)));
  spec.set("read_shards.epochs", to_setting(views));
  spec.find("infer")->settings = teacher_settings(teachers);
  if (views == 1) {
    spec.remove("flip");
    spec.remove("affine");
  }
  return spec;
}

fs::path training_split(const fs::path& data) {
  if (!path_exists(data)) throw Error(data, ": there is no such folder. Make it with 'swaflow pack'.");
  if (path_exists(data / "train")) return data / "train";
  if (!shard_files(data).empty()) return data;
  throw Error(data, " holds no shards for training. Make them with 'swaflow pack ", data, " --out DATA'.");
}

}  // namespace swaflow
