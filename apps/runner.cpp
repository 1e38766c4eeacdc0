#include <swaflow/apps/runner.hpp>

#include <oneapi/tbb/info.h>

#ifdef SWAFLOW_CUDA
#include <nvtx3/nvToolsExt.h>
#endif

#include <swaflow/apps/console.hpp>
#include <swaflow/apps/edition.hpp>
#include <swaflow/apps/launched.hpp>
#include <swaflow/apps/parts.hpp>
#include <swaflow/apps/signals.hpp>
#include <swaflow/core/launcher.hpp>
#include <swaflow/core/outputs.hpp>
#include <swaflow/core/stop_scope.hpp>
#include <swaflow/nodes/recipes/stage_outputs.hpp>
#include <swaflow/pipeline/trace.hpp>

namespace swaflow::app {
namespace {

constexpr std::size_t failures_shown = 5;

/// A photo without a face, and a face that is too small or was filtered out, are results and no failures.
bool is_finding(const Failure& failure) {
  const bool is_small_face = failure.status == "too_small" && failure.message.empty();
  return is_small_face || failure.status == "no_face" || failure.status == "filtered";
}

void show_failures(Report report, Console& console) {
  const bool has_findings = std::erase_if(report.failures, is_finding) > 0;
  report.failures.resize(std::min(report.failures.size(), failures_shown));
  for (const Failure& failure : report.failures) {
    console.warn(cat(failure.item, ": ", failure.status, ": ", failure.message));
  }
  std::uint64_t failed = 0;
  for (const NodeStatistics& node : report.nodes) failed += node.failed;
  if (!has_findings && failed > failures_shown) console.warn(cat("...and ", failed - failures_shown, " more."));
}

void record_work(Trace& trace, const std::string& node, bool begins) {
  trace(node, begins);
#ifdef SWAFLOW_CUDA
  if (begins) {
    nvtxRangePushA(node.c_str());
  } else {
    nvtxRangePop();
  }
#endif
}

void run_until_done_or_stopped(const std::function<void()>& run) try { run(); } catch (const WaitStopped&) {
  StopOnSignal::throw_if_signalled();
  throw;
} catch (const Error&) {
  // As in `swaflow label photos | head`.
  if (StopOnSignal::pipe_is_closed()) StopOnSignal::throw_if_signalled();
  throw;
}

}  // namespace

Registry& registry() {
  static Registry nodes = built_in_nodes();
  return nodes;
}

void load_plugins(const Arguments& arguments) {
  for (const std::string& path : arguments.all("plugin")) registry().load_plugin(path);
}

std::vector<Option> run_options() {
  return {
      set_option(),
      {"threads", "N", "The most threads in each pool. The default is every core, divided among a machine's ranks."},
      plugin_option(),
      {"trace", "FILE.json", "Record what each thread does, for Perfetto."},
      {"in-flight", "N", "The most items that wait between two nodes (256, or 8 a thread).", "in_flight"},
      {"in-flight-megabytes", "N", "The same limit in megabytes (64, or 16 a thread).", "in_flight_megabytes"},
      {"stats", "", "Print each node's throughput and the bottleneck."},
      {"quiet", "", "Print only results, warnings and errors."}};
}

void run_graph(GraphSpec spec, const Arguments& arguments, Closing closing) {
  divide_among_ranks(spec);
  // Rank 0 prints for all the ranks of a training run.
  const bool prints = !is_follower(spec);
  Console console(arguments.has("quiet") || !prints);
  const auto warn = [&](const std::string& line) {
    if (prints) console.warn(line);
  };
  if (keep_saved_work(spec)) warn("The job has been restarted, so it resumes in spite of --overwrite.");
  if (is_repeated(spec)) {
    warn("Every rank does all of this work, and needs its own output. Only train and --part auto divide theirs.");
  }
  // The other ranks write nothing.
  StagedOutputs outputs = prints ? stage_outputs(spec) : StagedOutputs();
  const bool traces = prints && arguments.has("trace");
  const fs::path trace_file = traces ? outputs.add(own_file(arguments, arguments.get("trace"))) : "";

  const int cores = cores_of_rank(tbb::info::default_concurrency());
  const StopOnSignal signals;
  std::stop_source stop;
  const std::stop_callback on_signal(signals.token(), [&] { stop.request_stop(); });
  Trace trace;
  GraphOptions options = spec.options({.threads = arguments.number("threads", cores, 1, 1024),
                                       .stop = stop.get_token(),
                                       .on_note = [&](const std::string& line) { console.note(line); },
                                       .on_progress = [&](const Progress& progress) { console.progress(progress); },
                                       .on_warning = warn});
  if (traces) options.on_work = std::bind_front(record_work, std::ref(trace));
  Graph graph(options);
  spec.build(graph, registry());
  Report report;
  const auto work = [&] {
    require_replaceable(trace_file);
    report = graph.run();
    if (traces) write_output(trace_file, trace.json());
  };
  run_until_done_or_stopped([&] { outputs.run(work, {stop, warn}); });

  if (prints && closing != Closing::nothing) show_failures(report, console);
  if (arguments.has("stats")) {
    warn(cat("\n", report));
  } else if (closing == Closing::failures_and_statistics) {
    console.note(cat("\n", report));
  }
  StopOnSignal::throw_if_signalled();
}

}  // namespace swaflow::app
