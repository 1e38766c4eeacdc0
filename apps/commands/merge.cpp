#include <swaflow/apps/commands/commands.hpp>
#include <swaflow/apps/console.hpp>
#include <swaflow/apps/launched.hpp>
#include <swaflow/datasets/remote/local_copy.hpp>
#include <swaflow/datasets/remote/paths.hpp>
#include <swaflow/datasets/remote/requests.hpp>
#include <swaflow/datasets/remote/staged_outputs.hpp>
#include <swaflow/datasets/shards/merge_shards.hpp>
#include <swaflow/datasets/tables/words.hpp>
#include <swaflow/nodes/sinks/write_labels.hpp>

namespace swaflow::app {
namespace {

constexpr std::size_t parts_copied_at_once = 4;

void merge_local(const std::vector<fs::path>& parts, const fs::path& out, const fs::path& report,
                 const Arguments& arguments) {
  Console console(arguments.has("quiet"));
  const GraphOptions run{.on_note = [&](const std::string& line) { console.note(line); },
                         .on_progress = [&](const Progress& progress) { console.progress(progress); },
                         .on_warning = [&](const std::string& line) { console.warn(line); }};
  if (!fs::is_directory(parts.front())) {
    return merge_labels(parts, {.out = out, .report = report, .overwrite = arguments.has("overwrite")}, run);
  }
  if (arguments.has("report")) throw UsageError("--report is for label files, and ", parts.front(), " is a folder.");
  const DatasetSummary summary = merge_shards(parts, out, {.overwrite = arguments.has("overwrite")},
                                              [&](const std::string& split, std::uint64_t done, std::uint64_t total) {
                                                console.progress({"merge " + split, done, total});
                                              });
  for (const std::string& line : summary.lines) console.note(line);
  for (const std::string& line : summary.warnings) console.warn(line);
}

/// In a bucket, a pattern also matches side files, which are copied with their label file.
std::vector<fs::path> parts_named(const std::vector<std::string>& words) {
  std::vector<fs::path> parts;
  for (const std::string& word : words) std::ranges::copy(expand_wildcards(word), std::back_inserter(parts));
  std::erase_if(parts, [](const fs::path& part) {
    const std::string name = part.filename();
    const bool is_side_file =
        detail::among(part.extension().native(), ".json .journal .swaflow-outputs .partial .html .htm") ||
        name.ends_with(".parquet.csv") || name.find(".kept-") != std::string::npos;
    return is_bucket_url(part.native()) && is_side_file;
  });
  if (parts.empty()) throw Error("no part was given. Name the files or folders that --part wrote.");
  return parts;
}

void perform(const Arguments& arguments) {
  require_one_process("merge");
  if (arguments.get("out").empty()) throw UsageError("merge needs --out, the file or folder for the whole.");
  StagedOutputs outputs;
  const fs::path out = outputs.add(arguments.get("out"));
  const fs::path report = outputs.add(arguments.get("report"));
  std::vector<fs::path> parts = parts_named(arguments.words);
  for (const fs::path& part : parts) {
    outputs.require_outside(part);
    if (is_url(part.native()) && !is_bucket_url(part.native())) {
      throw UsageError(part, ": a part has several files. Download them, or give an s3:// address.");
    }
  }
  outputs.run([&] {
    remote::in_parallel(parts.size(), [&](std::size_t i) { parts[i] = local_copy(parts[i]); }, parts_copied_at_once);
    merge_local(parts, out, report, arguments);
  });
  for (const fs::path& part : parts) remove_local_copy(part);
}

}  // namespace

Command merge() {
  return {"merge",
          "PART...",
          "Join what label or pack wrote with --part into what one run would have written.",
          {"merge faces.part-* --out faces.csv", "merge data.part-* --out data"},
          {{"out", "FILE|DATA", "The label file, or the folder for the shards."},
           {"report", "FILE.html", "As label's. It has pictures if the parts were labelled with --report."},
           {"overwrite", "", "Replace other output. An edited file is kept under another name."},
           {"quiet", "", "Print only warnings and errors."}},
          {},
          perform};
}

}  // namespace swaflow::app
