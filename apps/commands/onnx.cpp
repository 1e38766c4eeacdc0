#include <boost/algorithm/string.hpp>

#include <swaflow/apps/commands/commands.hpp>
#include <swaflow/apps/console.hpp>
#include <swaflow/core/outputs.hpp>
#include <swaflow/datasets/remote/local_copy.hpp>
#include <swaflow/datasets/remote/staged_outputs.hpp>
#include <swaflow/model/onnx/export.hpp>
#include <swaflow/model/onnx/import.hpp>
#include <swaflow/nodes/transforms/prepare.hpp>

namespace swaflow::app {
namespace {

void write_model(const fs::path& out, const std::function<std::string()>& make) {
  // A model's format is known by its name.
  if (out.extension() != ".onnx") throw UsageError("give --out, with a name that ends in .onnx.");
  StagedOutputs outputs;
  const fs::path file = outputs.add(out);
  outputs.run([&] {
    require_replaceable(file);
    write_output(file, make());
  });
}

void perform_export(const Arguments& arguments) {
  const fs::path out = arguments.get("out");
  write_model(out, [&] { return export_onnx(find_model(arguments.words[0])); });
  Console(false).note(
      cat("Wrote ", out, ", from 'images' (uint8, N x H x W x RGB) to 'probabilities' and 'embedding'."));
}

void perform_import(const Arguments& arguments) {
  Settings settings;
  for (const auto& [name, values] : arguments.options) {
    if (name == "out") continue;
    Setting& setting = settings[name] = arguments.setting(name);
    if (name != "classes" && name != "mean" && name != "std") continue;
    boost::split(setting.words, values.front(), boost::is_any_of(","));
    for (std::string& word : setting.words) boost::trim_if(word, boost::is_space() || boost::is_any_of("()[]'\""));
    setting.is_list = true;
  }
  const OnnxImport options = OnnxImport::schema().parse(settings);
  const fs::path model = arguments.words[0];
  const fs::path out = arguments.get("out");
  if (std::error_code absent; model == out || fs::equivalent(model, out, absent)) {
    throw UsageError("--out must not be the model that is read.");
  }
  ImportedOnnx imported;
  write_model(out, [&] {
    imported = import_onnx(local_copy(model), options);
    return imported.bytes;
  });
  Console console(false);
  for (const std::string& line : imported.summary) console.note(line);
  console.note(cat("Wrote ", out, ", for --model."));
}

}  // namespace

Command export_model() {
  return {"export",
          "MODEL",
          "Write a model as ONNX, with its classes, preprocessing and temperature inside.",
          {"export bundled --out bundled.onnx", "export run --out mine.onnx"},
          {{"out", "FILE.onnx", "The file to write."}},
          {},
          perform_export};
}

Command import_model() {
  return {"import",
          "FILE.onnx",
          "Add classes and preprocessing to an ONNX model, so that label and eval can run it.",
          {"import theirs.onnx --classes anger,happiness,neutral --color rgb --mean 0.5 --std 0.5 --out mine.onnx"},
          {{"out", "FILE.onnx", "The copy to write."},
           {"classes", "A,B,C", "In the order of the output. - is a column that is not a class."},
           {"color", "rgb|bgr|gray", "What a model with three channels was trained on."},
           {"mean", "M|M,M,M", "Subtracted from each channel, in the model's order."},
           {"std", "S|S,S,S", "Each channel is then divided by it."},
           {"range", "1|255", "The value of white before --mean and --std (1)."},
           {"size", "N", "The side of an image, if the model takes any."},
           {"output", "NAME", "The output that has the classes, if there are several."},
           {"scores", "logits|probabilities", "What that holds, if its values do not show it."}},
          {},
          perform_import};
}

}  // namespace swaflow::app
