#include <swaflow/datasets/launched_part.hpp>

#include <swaflow/core/error.hpp>
#include <swaflow/core/launcher.hpp>
#include <swaflow/datasets/remote/paths.hpp>

namespace swaflow {
namespace {

constexpr const char* advice = "Give --part I/N, and --out as that part is named.";

std::optional<int> array_variable(const char* suffix) {
  const std::string name = cat("SLURM_ARRAY_TASK_", suffix);
  const char* text = std::getenv(name.c_str());
  int value = 0;
  if (!text || *text == 0) return {};
  if (!Codec<int>::read(Setting{{text}}, value) || value < 0) throw Error(name, " cannot be '", text, "'. ", advice);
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
    throw Error("--part auto needs a Slurm array without gaps, such as --array=0-63. ", advice);
  }
  if (part.count == 1 && *id > 0) {
    throw Error("--part auto cannot tell of how many parts the lone array index ", *id, " is one. ", advice);
  }
  return part;
}

}  // namespace

Part launched_part() {
  const std::optional<Part> task = array_part();
  const std::optional<Launch> ranks = launch();
  if (!task && !ranks) {
    throw UsageError("--part auto needs torchrun, srun or a Slurm array, and none started this. Give --part I/N.");
  }
  const auto [index, count] = task.value_or(Part{});
  const Launch place = ranks.value_or(Launch{});
  if (std::int64_t{count} * place.size > Part::most) throw Error("a job can have at most ", Part::most, " parts.");
  return {index * place.size + place.rank, count * place.size};
}

fs::path path_of_part(fs::path path, const Part& part, fs::file_type type) {
  if (type == fs::file_type::regular) return path.replace_filename(cat(path.stem(), part.suffix(), path.extension()));
  if (!path.has_filename()) path = path.parent_path();
  if (path.filename() == "." || path.filename() == "..") path = fs::weakly_canonical(path);
  return path += part.suffix();
}

void require_whole_array(const fs::path& out, const Part& part, fs::file_type type) {
  if (!array_part()) return;
  const fs::path folder = path_of_part(out, part, type).parent_path();
  for (const fs::path& entry : folder_entries(folder.empty() ? "." : folder)) {
    const auto other = Part::in_name(entry);
    if (!other || other->count <= part.count) continue;
    const fs::path earlier = path_of_part(out, *other, type);
    if (earlier.filename() != entry.filename()) continue;
    throw Error(earlier, " is one of ", other->count, " parts, and this array makes ", part.count,
                ". Submit the whole array again, which resumes each part, or choose another --out.");
  }
}

}  // namespace swaflow
