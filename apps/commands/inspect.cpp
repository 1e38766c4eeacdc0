#include <format>

#include <nlohmann/json.hpp>

#include <swaflow/apps/commands/commands.hpp>
#include <swaflow/core/outputs.hpp>
#include <swaflow/datasets/remote/local_copy.hpp>
#include <swaflow/datasets/remote/paths.hpp>
#include <swaflow/datasets/shards/shard.hpp>
#include <swaflow/datasets/storage/path_text.hpp>
#include <swaflow/model/files/checkpoint.hpp>
#include <swaflow/model/files/model_file.hpp>

namespace swaflow::app {
namespace {

using Json = nlohmann::ordered_json;

Json of(const Settings& settings) {
  Json all = Json::object();
  for (const auto& [key, setting] : settings) all[key] = to_string(setting);
  all.erase(at_default_key);
  return all;
}

Json of(const Framing& framing) {
  return {{"scale", framing.scale}, {"shift_x", framing.shift_x}, {"shift_y", framing.shift_y}};
}

Json of_shards(const fs::path& path, bool verify) {
  const ShardSet shards(path, ShardSet::Unfinished::accept);
  if (verify) shards.verify();
  Json classes = Json::object();
  for (const std::string& name : shards.classes()) classes[name] = 0;
  std::map<std::string, std::uint64_t> statuses;
  std::uint64_t labelled = 0;
  for (std::size_t row = 0; row < shards.size(); ++row) {
    const Record& record = shards.record(row);
    ++statuses[record.status];
    if (record.status != "ok" || record.label < 0) continue;
    ++labelled;
    ++classes[shards.classes()[record.label]].get_ref<std::int64_t&>();
  }
  return {{"kind", "shards"},
          {"files", shards.files().size()},
          {"finished", shards.finished()},
          {"rows", shards.size()},
          {"labelled", labelled},
          {"statuses", statuses},
          {"classes", classes},
          {"color", shards.all_gray() ? "gray" : "rgb"},
          {"largest_side", shards.largest_side()},
          {"hash", std::format("{:016x}", shards.hash())},
          {"framing", of(shards.framing())},
          {"origin", of(shards.origin())}};
}

Json of_model(const fs::path& path, bool verify) {
  const ModelInfo info = verify ? read_model(path).info : read_model_info(path);
  Json input{{"size", info.input.size},
             {"color", info.input.gray ? "gray" : "rgb"},
             {"source_size", info.input.source_size ? Json(*info.input.source_size) : Json()}};
  for (const PreprocessingStep& step : info.input.steps) input["steps"].push_back(Json{{step.kind, of(step.settings)}});
  return {{"kind", "model"},
          {"architecture", info.architecture},
          {"hash", model_hash(path)},
          {"classes", info.classes},
          {"input", input},
          {"temperature", info.temperature},
          {"mirror", info.mirror},
          {"framing", of(info.framing)},
          {"settings", of(info.settings)},
          {"training", of(info.training)}};
}

Json of_checkpoint(const fs::path& path, bool verify) {
  if (verify) static_cast<void>(read_safetensors(path));
  Settings progress = read_checkpoint_progress(path);
  return {{"kind", "checkpoint"},
          {"epochs_done", to_string(progress["state.epoch"])},
          {"batches_into_next", to_string(progress["state.batches"])}};
}

Json describe(const fs::path& path, bool verify) {
  if (!path_exists(path)) throw Error(path, ": there is no such file or folder.");
  if (path.extension() == ".h5" || !shard_files(path).empty()) return of_shards(path, verify);
  if (path.filename() == "checkpoint.safetensors") return of_checkpoint(local_copy(path), verify);
  if (!is_folder(path)) return of_model(local_copy(path), verify);
  Json parts;
  for (const fs::path part : {"train", "valid", "test", "model.safetensors", "checkpoint.safetensors"}) {
    if (path_exists(path / part)) parts[part.stem().string()] = describe(path / part, verify);
  }
  if (parts.empty()) throw Error(path, " holds no shards and no model.");
  return parts;
}

std::string as_text(const Json& object, const std::string& indent) {
  std::string text;
  for (const auto& [key, value] : object.items()) {
    text += cat(indent, escape_bytes(key), ":");
    text += value.is_object() ? "\n" + as_text(value, indent + "  ")
                              : cat(" ",
                                    value.is_string() ? value.get<std::string>()
                                                      : value.dump(-1, ' ', false, Json::error_handler_t::replace),
                                    "\n");
  }
  return text;
}

void perform(const Arguments& arguments) {
  Json all = describe(arguments.words[0], arguments.has("verify"));
  if (arguments.has("verify")) all["verified"] = true;
  write_output(
      "-", arguments.has("json") ? all.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n" : as_text(all, ""));
}

}  // namespace

Command inspect() {
  return {"inspect",
          "FILE|DIR",
          "Describe shards, a model or a run.",
          {"inspect data", "inspect run --verify --json"},
          {{"verify", "", "Read everything, and check its checksums."}, {"json", "", "Print one JSON object."}},
          {},
          perform};
}

}  // namespace swaflow::app
