#include <swaflow/apps/commands/commands.hpp>
#include <swaflow/apps/console.hpp>
#include <swaflow/apps/http_server.hpp>
#include <swaflow/apps/launched.hpp>
#include <swaflow/apps/signals.hpp>
#include <swaflow/datasets/remote/local_copy.hpp>
#include <swaflow/datasets/remote/paths.hpp>
#include <swaflow/datasets/remote/staged_outputs.hpp>
#include <swaflow/review/audit.hpp>
#include <swaflow/review/exports.hpp>

namespace swaflow::app {
namespace {

using review::FaceTable;
using review::Review;

constexpr int highest_port = 65535;

bool is_data_set(const fs::path& source) { return is_folder(source) || source.extension() == ".h5"; }

void refuse(const Arguments& arguments, std::initializer_list<const char*> options, const char* meant_for) {
  for (const char* option : options) {
    if (arguments.has(option))
      throw UsageError("--", option, " is for ", meant_for, ", and ", arguments.words[0], " is not one.");
  }
}

void report(const review::ExportSummary& summary, Console& console) {
  for (const std::string& warning : summary.warnings) console.warn(warning);
  console.note(summary.note);
}

FaceTable audited(const Arguments& arguments, Console& console) {
  FaceTable table = review::read_data_set(arguments.words[0]);
  review::audit(table, {.model = arguments.get("model")},
                {.on_note = [&](const std::string& line) { console.note(line); },
                 .on_progress = [&](const Progress& progress) { console.progress(progress); }});
  return table;
}

void serve(const Arguments& arguments, const fs::path& corrections, Console& console) {
  const fs::path source = arguments.words[0];
  // An audit may take minutes, so what could fail afterwards is tried first.
  HttpServer server(arguments.number("port", 0, 1, highest_port));
  if (is_data_set(source)) review::CorrectionsFile(corrections).lock();
  Review opened(is_data_set(source) ? audited(arguments, console)
                                    : review::read_label_file(local_copy(source), arguments.get("root")),
                corrections);
  review::Site site(opened);
  if (arguments.has("against"))
    site.compare_with(review::read_label_file(local_copy(arguments.get("against")), arguments.get("root")));
  for (const std::string& warning : opened.table().warnings) console.warn(warning);

  const StopOnSignal signals;
  console.note(
      cat("Corrections are saved in ", corrections, " as you make them. Stop with Ctrl-C. Open this address:"));
  write_standard_output(server.address() + site.home() + "\n");
  server.serve([&](const review::Request& request) { return site.respond(request); }, signals.token());
  console.note(cat("Reviewed: ", opened.corrections().size(), ". The same command resumes."));
  StopOnSignal::throw_if_signalled();
}

void perform_review(const Arguments& arguments) {
  require_one_process("review");
  const fs::path source = arguments.words[0];
  if (!path_exists(source)) throw Error(source, ": there is no such file or folder.");
  if (is_data_set(source)) {
    refuse(arguments, {"against", "root"}, "a label file");
  } else {
    refuse(arguments, {"model", "apply"}, "a packed data set");
  }
  const fs::path corrections = arguments.get("out", review::default_corrections_path(source));
  if (is_url(corrections.native())) throw UsageError("--out must be a local file. Upload it when you are done.");
  Console console(arguments.has("quiet"));
  if (!arguments.has("apply")) return serve(arguments, corrections, console);
  const Review opened(review::read_data_set(source), corrections, Review::Access::read);
  StagedOutputs outputs;
  const fs::path out = outputs.add(arguments.get("apply"));
  outputs.require_outside(source);
  outputs.run([&] { report(review::export_data_set(opened, out), console); });
}

void perform_coco(const Arguments& arguments) {
  require_one_process("coco");
  const fs::path labels = arguments.words[0];
  const fs::path corrections = arguments.get("corrections", review::default_corrections_path(labels));
  if (arguments.has("corrections") && !fs::exists(corrections)) throw Error(corrections, ": there is no such file.");
  Console console(arguments.has("quiet"));
  const Review opened(review::read_label_file(local_copy(labels), arguments.get("root")), corrections,
                      Review::Access::read);
  if (!opened.corrections().empty()) console.note(cat("With the corrections in ", corrections, "."));
  StagedOutputs outputs;
  const fs::path out = outputs.add(arguments.get("out", "-"));
  outputs.run([&] { report(review::export_coco(opened, out), console); });
}

Option root_option() { return {"root", "DIR", "The folder in which label ran, if the photos are not found."}; }
Option quiet_option() { return {"quiet", "", "Print only results, warnings and errors."}; }

}  // namespace

Command review() {
  return {
      "review",
      "LABELS.csv|DATA",
      "Correct a label file, or audit a packed data set, in your browser.",
      {"review faces.csv", "review tuned.csv --against faces.csv", "review data --model run",
       "review data --apply cleaned"},
      {{"out", "FILE.csv", "The corrections. The default is corrected.csv beside the labels, or DATA.corrected.csv."},
       {"port", "N", "The port on 127.0.0.1. The default is any free one."},
       {"against", "LABELS.csv", "Show where another model's labels differ."},
       root_option(),
       {"model", "FILE|RUN", "The model that audits a data set. The default is the bundled model."},
       {"apply", "NEW_DATA", "Write a copy of the data set with the corrections, and serve no page."},
       quiet_option()},
      {},
      perform_review};
}

Command coco() {
  return {"coco",
          "LABELS.csv",
          "Export a label file's boxes and labels, with your corrections, as COCO JSON.",
          {"coco faces.csv --out coco.json"},
          {{"out", "FILE.json", "The default is standard output."},
           {"corrections", "FILE.csv", "The default is corrected.csv beside the labels, if there is one."},
           root_option(),
           quiet_option()},
          {},
          perform_coco};
}

}  // namespace swaflow::app
