#include <swaflow/nodes/recipes/gpu_defaults.hpp>

#include <swaflow/core/files.hpp>
#include <swaflow/core/url.hpp>
#include <swaflow/datasets/storage/file_type.hpp>
#include <swaflow/model/runtime/device.hpp>

namespace swaflow {
namespace {

/// Several of the chunks that a GPU takes, so that the host's work on them overlaps the GPU's.
constexpr int gpu_batch_size = 512;
/// The CPU labels this many photos in a few seconds, and starting CUDA and cuDNN takes about as long.
constexpr int max_files_for_cpu = 32;

/// It stops counting at the limit, so a large folder costs nothing.
bool is_handful(const std::vector<std::string>& inputs) try {
  int files = 0;
  const auto count = [&](const fs::path& file) {
    using enum detail::FileType::Kind;
    const auto kind = detail::type_of_name(file.native()).kind;
    files += kind == archive || kind == shard || kind == video ? max_files_for_cpu + 1 : 1;
    return files <= max_files_for_cpu;
  };
  for (const fs::path input : inputs) {
    if (!fs::is_directory(input)) {
      if (input == "-" || is_bucket_url(input.native()) || !count(input)) return false;
      continue;
    }
    for (const fs::path& file :
         fs::recursive_directory_iterator(input, fs::directory_options::follow_directory_symlink)) {
      if (!count(file)) return false;
    }
  }
  return !inputs.empty();
} catch (const fs::filesystem_error&) {
  // The walk reports it.
  return false;
}

std::string setting_of(const NodeSpec& node, const std::string& key) {
  return node.settings.contains(key) ? to_string(node.settings.at(key)) : "auto";
}

}  // namespace

void edit_with_gpu_defaults(GraphSpec& spec, const std::function<void(GraphSpec&)>& edit,
                            const std::vector<std::string>& inputs) {
  GraphSpec edited = spec;
  edit(edited);
  const NodeSpec& infer = *edited.find("infer");
  const std::string device = setting_of(infer, "device");
  const bool is_on_gpu = (device == "auto" || device.starts_with("cuda")) && gpu_count() > 0;
  const bool prefers_cpu =
      is_on_gpu && device == "auto" && setting_of(infer, "precision") != "bf16" && is_handful(inputs);
  if (is_on_gpu && !prefers_cpu) spec.set("batch.size", to_setting(gpu_batch_size));
  edit(spec);
  if (prefers_cpu) spec.set("infer.device", to_setting(std::string("cpu")));
}

}  // namespace swaflow
