#include <format>

#include <swaflow/apps/commands/commands.hpp>
#include <swaflow/apps/commands/train.hpp>
#include <swaflow/apps/console.hpp>
#include <swaflow/apps/launched.hpp>
#include <swaflow/apps/runner.hpp>
#include <swaflow/core/outputs.hpp>
#include <swaflow/datasets/remote/paths.hpp>
#include <swaflow/datasets/shards/shard.hpp>
#include <swaflow/model/files/model_file.hpp>
#include <swaflow/nodes/recipes/train_grid.hpp>
#include <swaflow/nodes/transforms/prepare.hpp>

namespace swaflow::app {
namespace {

constexpr int default_seeds = 3, max_seeds = 1000;

/// Those of `train` that hold for every run.
std::vector<Option> train_options() {
  std::vector<Option> options = train().options;
  std::ranges::copy(run_options(), std::back_inserter(options));
  std::erase_if(options, [](const Option& option) {
    return option.name == "out" || option.name == "seed" || option.name == "trace";
  });
  return options;
}

fs::path folder_of(const Arguments& arguments, const GridRow& row, int seed) {
  return fs::path(arguments.get("out")) / folder_name(row) / cat("seed-", seed);
}

Arguments train_arguments(Arguments arguments, const GridRow& row, int seed) {
  arguments.options["out"] = {folder_of(arguments, row, seed)};
  arguments.options["seed"] = {cat(seed)};
  std::ranges::copy(row, std::back_inserter(arguments.options["set"]));
  return arguments;
}

/// The JSON that `eval` prints. It is kept in the run's folder, under a name that depends on the data and the model.
std::string evaluate(Arguments arguments, const fs::path& split, const fs::path& run) {
  const std::string inputs = cat(ShardSet(split).hash(), " ", model_hash(find_model(run)));
  const fs::path result = run / std::format("{}-{:016x}.json", split.filename().string(), key_of(inputs));
  if (path_exists(result)) return read_whole_file(result);
  arguments.words = {split};
  arguments.options.erase("batch-size");
  arguments.options["model"] = {run};
  arguments.options["json"] = {"true"};
  arguments.options["set"] = {cat("evaluate.out=", result)};
  run_graph(eval().graph(eval(), arguments), arguments);
  return read_whole_file(result);
}

void perform(const Arguments& arguments) {
  require_one_process("grid");
  if (!arguments.has("out")) throw UsageError("grid needs --out DIR, the folder for its runs.");
  const std::string split_name = arguments.get("split", "test");
  if (split_name != "valid" && split_name != "test") {
    throw UsageError("--split cannot be ", split_name, ". Expected: valid or test.");
  }
  std::vector<std::string> axes;
  if (arguments.has("table")) axes = paper_table(arguments.number("table", 1, 1, paper_table_count));
  std::ranges::copy(arguments.all("vary"), std::back_inserter(axes));
  const std::vector<GridRow> rows = grid_rows(axes);
  const int seeds = arguments.number("seeds", default_seeds, 1, max_seeds);

  // A fault in the last row should not wait for days of training to be found.
  for (const GridRow& row : rows) {
    Graph checked;
    train_graph(recipe_of(train_arguments(arguments, row, 0))).build(checked, registry());
  }
  const fs::path split = fs::path(arguments.words[0]) / split_name;
  if (shard_files(split).empty()) throw Error(split, " holds no shards. Choose another --split.");

  std::vector<std::vector<std::string>> results(rows.size());
  for (int seed = 0; seed < seeds; ++seed) {
    for (std::size_t i = 0; i < rows.size(); ++i) {
      const fs::path run = folder_of(arguments, rows[i], seed);
      Console(arguments.has("quiet"))
          .note(cat("\nRun ", seed * rows.size() + i + 1, " of ", seeds * rows.size(), ": ", run));
      run_graph(train().graph(train(), train_arguments(arguments, rows[i], seed)), arguments);
      results[i].push_back(evaluate(arguments, split, run));
    }
  }
  write_output("-", grid_table(rows, results, split_name));
}

}  // namespace

Command grid() {
  std::vector<Option> options{{"out", "DIR", "The folder for the runs."},
                              {"table", "1|2|3|4|5", "Vary what this table of the SWA-Net paper does."},
                              {"vary", "KEY=A,B,C...", "A key of --set, and its values. Several multiply."},
                              {"seeds", "N", "Runs of each setting (3)."},
                              {"split", "valid|test", "What to score (test). To choose a setting, use valid."}};
  std::ranges::copy(train_options(), std::back_inserter(options));
  return {
      "grid",
      "DATA",
      "Train and score each of several settings, over seeds. Run again, it resumes.",
      {"grid data --out table1 --table 1 --recipe paper", "grid data --out rates --vary rate=3e-4,1e-3 --split valid"},
      options,
      {},
      perform};
}

}  // namespace swaflow::app
