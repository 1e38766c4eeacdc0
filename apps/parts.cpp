#include <swaflow/apps/parts.hpp>

#include <swaflow/core/launcher.hpp>
#include <swaflow/datasets/part.hpp>

namespace swaflow::app {
namespace {

constexpr const char* by_hand = "Give --part I/N, and --out as that part is named.";

std::optional<int> array_variable(const char* suffix) {
  const std::string name = cat("SLURM_ARRAY_TASK_", suffix);
  const char* text = std::getenv(name.c_str());
  int value = 0;
  if (!text || *text == 0) return {};
  if (!Codec<int>::read(to_setting(text), value) || value < 0) throw Error(name, " cannot be '", text, "'. ", by_hand);
  return value;
}

/// The task's place among the evenly spaced indices of a Slurm array.
std::optional<Part> array_part() {
  const auto id = array_variable("ID");
  if (!id) return {};
  const int first = array_variable("MIN").value_or(0);
  const int step = std::max(1, array_variable("STEP").value_or(1));
  const Part part{(*id - first) / step, array_variable("COUNT").value_or(0)};
  const std::int64_t last = first + std::int64_t{part.count - 1} * step;
  if (*id < first || *id > last || (*id - first) % step != 0 || array_variable("MAX").value_or(last) != last) {
    throw Error("--part auto needs a Slurm array without gaps, such as --array=0-63. ", by_hand);
  }
  if (part.count == 1 && *id > 0) {
    throw Error("--part auto cannot tell of how many parts the lone array index ", *id, " is one. ", by_hand);
  }
  return part;
}

/// Ranks that are launched inside an array's task divide that task's share.
Part launched_part(const std::optional<Part>& task) {
  const std::optional<Launch> ranks = launch();
  if (!task && !ranks) {
    throw UsageError("--part auto needs torchrun, srun or a Slurm array, and none started this. Give --part I/N.");
  }
  const auto [index, count] = task.value_or(Part{});
  const Launch place = ranks.value_or(Launch{});
  if (std::int64_t{count} * place.size > Part::most) throw Error("a job can have at most ", Part::most, " parts.");
  return {index * place.size + place.rank, count * place.size};
}

fs::path with_part(fs::path path, const Part& part, fs::file_type type) {
  if (type == fs::file_type::regular) return path.replace_filename(cat(path.stem(), part.suffix(), path.extension()));
  if (!path.has_filename()) path = path.parent_path();
  if (path.filename() == "." || path.filename() == "..") path = fs::weakly_canonical(path);
  return path += part.suffix();
}

/// Slurm does not say that an array is a few indices of an earlier one, but the earlier one's output does.
void refuse_rest_of_larger_array(const fs::path& out, const Part& part, fs::file_type type) {
  std::error_code no_folder;
  for (const auto& entry : fs::directory_iterator(with_part(out, part, type).parent_path() / ".", no_folder)) {
    const auto other = Part::in_name(entry.path());
    if (!other || other->count <= part.count) continue;
    const fs::path earlier = with_part(out, *other, type);
    if (earlier.filename() != entry.path().filename()) continue;
    throw Error(earlier, " is one of ", other->count, " parts, and this array makes ", part.count,
                ". Submit the whole array again, which continues each part, or choose another --out.");
  }
}

}  // namespace

Option part_option() {
  return {"part", "I/N|auto", "Do one share, counted from 0, for merge. auto asks torchrun, srun or a Slurm array."};
}

fs::path own_file(const Arguments& arguments, const fs::path& file) {
  if (arguments.get("part") != "auto" || file == "-") return file;
  return with_part(file, launched_part(array_part()), fs::file_type::regular);
}

void apply_part(const Arguments& arguments, GraphSpec& spec, const std::string& source,
                const std::vector<std::string>& outputs, fs::file_type type) {
  if (!arguments.has("part")) return;
  if (const std::string given = arguments.get("part"); given != "auto") {
    if (Part::parse(given)) return spec.set(source + ".part", to_setting(given));
    throw UsageError("--part cannot be ", given, ". Expected: auto, or I/N with I from 0 to N - 1, and N up to ",
                     Part::most, ".");
  }
  const auto path_of = [&](const std::string& key) {
    const Settings& settings = spec.find(key.substr(0, key.find('.')))->settings;
    const auto found = settings.find(key.substr(key.find('.') + 1));
    return fs::path(found == settings.end() ? "" : to_string(found->second));
  };
  const fs::path out = path_of(outputs.front());
  if (out.empty() || out == "-" || out == "/dev/stdout" || fs::is_other(out))
    throw UsageError("--part auto needs --out, from which each part takes a name of its own.");
  const std::optional<Part> task = array_part();
  const Part part = launched_part(task);
  if (task) refuse_rest_of_larger_array(out, part, type);
  spec.set(source + ".part", to_setting(part));
  for (const std::string& key : outputs) {
    if (const fs::path path = path_of(key); !path.empty()) spec.set(key, to_setting(with_part(path, part, type)));
  }
}

}  // namespace swaflow::app
