#include <swaflow/apps/commands/commands.hpp>
#include <swaflow/apps/parts.hpp>
#include <swaflow/nodes/recipes/gpu_defaults.hpp>
#include <swaflow/nodes/recipes/label.hpp>

namespace swaflow::app {
namespace {

GraphSpec graph(const Command& command, const Arguments& arguments) {
  if (arguments.words.empty() && !arguments.has("list")) {
    throw UsageError("INPUT is missing. Usage: swaflow label INPUT... [--out FILE.csv]");
  }
  if (arguments.has("list") && std::ranges::count(arguments.words, "-") > 0) {
    throw UsageError("give one list of paths: - or --list.");
  }
  GraphSpec spec = label_graph({arguments.words, arguments.has("crops"), arguments.has("embeddings")});
  if (arguments.has("no-videos")) spec.set("walk.videos", to_setting(false));
  edit_with_gpu_defaults(spec, std::bind_front(apply_options, command, arguments),
                         arguments.has("list") ? std::vector<std::string>() : arguments.words);
  apply_part(arguments, spec, "walk", {"write_labels.out", "write_labels.report"}, fs::file_type::regular);
  return arguments.has("dry-run") ? dry_run_of(spec) : spec;
}

}  // namespace

Command label() {
  return {
      "label",
      "[INPUT...]",
      "Find the faces in photos, videos, folders, archives and shards, and label their expressions.",
      {"label photo.jpg", "label ~/Pictures photos.tar.gz --out faces.csv --report faces.html",
       "label interview.mp4 --fps 5 --out faces.csv", "label crops --detector none --model run",
       "label ~/Pictures --dry-run", "label archive.tar --part 3/8 --out faces.3.csv"},
      {{"out", "FILE",
        "A .csv, .jsonl or .parquet file, which the same command resumes. The default is standard output.",
        "write_labels.out"},
       {"report", "FILE.html", "Counts, galleries, the least certain faces and failures.", "write_labels.report"},
       {"model", "bundled|fast|FILE|RUN", "The default is bundled. fast is a small model.", "infer.model"},
       {"detector", "yunet|cascade|FILE|none", "The default is the installed YuNet. none is for face crops.",
        "find_faces.detector"},
       {"list", "FILE", "More inputs, one a line. - is standard input.", "walk.list"},
       {"exclude", "GLOB...", "Leave out the files and folders that match, as in '*.png' or 2020/raw.", "walk.exclude"},
       {"fps", "N", "The frames to label in each second of a video (2). 0 labels every frame.", "walk.fps"},
       {"no-videos", "", "Skip videos."},
       {"format", "csv|jsonl", "Where the output's name does not say.", "write_labels.format"},
       {"embeddings", "", "Add each face's features."},
       {"crops", "DIR", "Save each face, in a folder for its label.", "save_crops.out"},
       part_option(),
       {"dry-run", "", "Count the files by type and estimate the time. Nothing is written."},
       {"max-megapixels", "N", "A larger image is too_large (250).", "find_faces.max_megapixels"},
       {"max-megabytes", "N", "A larger file is too_large (512).", "walk.max_megabytes"},
       {"batch-size", "N", "Faces at a time (16, or 512 on a GPU).", "batch.size"},
       {"device", "auto|cpu|cuda[:N|:all]", "Where the network runs. Give several as cuda:0,cuda:1.", "infer.device"},
       precision_option("infer"),
       {"overwrite", "", "Start again. An edited file is kept under another name.", "write_labels.overwrite"}},
      graph,
      {},
      Closing::nothing};
}

}  // namespace swaflow::app
