#include <swaflow/nodes/recipes/train.hpp>

#include <swaflow/datasets/remote/paths.hpp>
#include <swaflow/model/files/model_file.hpp>
#include <swaflow/nodes/network/train.hpp>
#include <swaflow/nodes/recipes/built_in.hpp>
#include <swaflow/nodes/recipes/distill.hpp>
#include <swaflow/nodes/transforms/prepare.hpp>
#include <swaflow/pipeline/batch.hpp>
#include <swaflow/pipeline/graph_file.hpp>

namespace swaflow {
namespace {

/// A trained backbone needs small steps, and the weights of new classes do not.
constexpr double fine_tuning_rate = 1e-4, fine_tuning_head_rate = 10;

/// Classes are drawn in proportion to the square roots of their sizes. Equal classes would overfit the rarest.
constexpr double balance_power = 0.5;
/// Large enough to separate the copies of an image.
constexpr int balance_shuffle_buffer = 4096;

GraphSpec read_recipe(const std::string& recipe) {
  if (recipe == "best" || recipe == "fast" || recipe == "paper") return built_in_graph(recipe);
  if (fs::path(recipe).extension().empty() && !fs::exists(recipe)) {
    throw UsageError("--recipe cannot be ", recipe, ". Expected: best, fast, paper or a graph file.");
  }
  GraphSpec spec = read_graph(recipe);
  if (!spec.find("read_train") || !spec.find("train")) {
    throw UsageError(recipe,
                     ": a recipe needs nodes named read_train and train. Start from 'swaflow graph show train'.");
  }
  return spec;
}

/// Takes out the nodes from read_valid to the train node's second input.
void remove_validation(GraphSpec& spec) {
  auto& inputs = spec.find("train")->from;
  if (inputs.size() < 2) return;
  const std::string last = inputs.back();
  inputs.pop_back();
  const auto first = std::ranges::find(spec.nodes, "read_valid", &NodeSpec::name);
  const auto end = std::ranges::find(first, spec.nodes.end(), last, &NodeSpec::name);
  if (end != spec.nodes.end()) spec.nodes.erase(first, end + 1);
}

/// False if there is no validation split.
bool connect_data(GraphSpec& spec, const TrainRecipe& recipe, const Train& train) {
  spec.set("read_train.path", to_setting(training_split(recipe.data)));
  const bool is_named = !recipe.valid.empty();
  const fs::path second = is_named ? recipe.valid : recipe.data / (train.select == "test" ? "test" : "valid");
  if (is_named || (spec.find("read_valid") && (train.select == "test" || path_exists(second)))) {
    spec.set("read_valid.path", to_setting(second));
    return true;
  }
  remove_validation(spec);
  return false;
}

std::string departures_from_paper(const GraphSpec& spec, const Train& train, int size) {
  Settings paper;
  Settings now;
  const auto gather = [](const GraphSpec& graph, Settings& all) {
    for (const NodeSpec& node : graph.nodes) {
      for (const auto& [key, setting] : node.settings) all[cat(node.name, ".", key)] = setting;
    }
  };
  gather(built_in_graph("paper"), paper);
  gather(spec, now);
  std::vector<std::string> found;
  if (!train.backbone.ends_with(".pth") || !train.model.empty())
    found.emplace_back("the pretrained weights are not MS-Celeb-1M's");
  if (size != InputSpec{}.size) found.push_back(cat("the input is ", size, " pixels, not 224"));
  if (train.select != "test") found.emplace_back("the epoch is not chosen on the test split");
  if (train.precision != "fp32") found.emplace_back("bf16 is used where the hardware has it");
  for (const auto& [key, setting] : paper) {
    if (now.contains(key) && now[key] != setting)
      found.push_back(cat(key, " is ", to_string(now[key]), ", not ", to_string(setting)));
  }
  for (const auto& [key, setting] : train.settings) found.push_back(cat(key, " is set to ", to_string(setting)));
  return cat("Departures from the paper: ", found.empty() ? "none" : join(found, "; "), ".");
}

void insert_after_readers(GraphSpec& spec, const std::string& name, const PreprocessingStep& step) {
  for (const std::string split : {"train", "valid"}) {
    const auto reader = std::ranges::find(spec.nodes, "read_" + split, &NodeSpec::name);
    if (reader == spec.nodes.end() || spec.find(cat(name, "_", split))) continue;
    spec.nodes.insert(reader + 1, {step.kind, cat(name, "_", split), step.settings});
  }
}

/// Gives the images the colour and sharpness that the starting model knows, before they are augmented.
void insert_color_and_size(GraphSpec& spec, const InputSpec& input) {
  if (input.source_size) {
    insert_after_readers(spec, "limit_size", {"limit_size", {{"max_side", to_setting(*input.source_size)}}});
  }
  if (input.gray) insert_after_readers(spec, "gray", {"gray"});
}

/// Gives the network's input size to each resize that has none. False if the recipe has its own sizes.
bool fill_in_sizes(GraphSpec& spec, int size) {
  bool filled = false;
  for (NodeSpec& node : spec.nodes) {
    if (node.kind == "resize" && node.settings.emplace("size", to_setting(std::array{size, size})).second)
      filled = true;
  }
  return filled;
}

NodeSpec& training_batch(GraphSpec& spec) {
  NodeSpec* node = spec.find("batch");
  if (!node) throw UsageError("this option needs a recipe whose training batches come from a node named batch.");
  return *node;
}

/// Puts `nodes`, in a chain, between the named node and its input.
void insert_before(GraphSpec& spec, const std::string& name, std::vector<NodeSpec> nodes) {
  const auto place = std::ranges::find(spec.nodes, name, &NodeSpec::name);
  nodes.front().from = std::exchange(place->from, {});
  spec.nodes.insert(place, nodes.begin(), nodes.end());
}

/// Puts `nodes` after the named one. What read that one then reads the last of them.
void insert_after(GraphSpec& spec, const std::string& name, const std::vector<NodeSpec>& nodes) {
  for (NodeSpec& node : spec.nodes) std::ranges::replace(node.from, name, nodes.back().name);
  spec.nodes.insert(std::ranges::find(spec.nodes, name, &NodeSpec::name) + 1, nodes.begin(), nodes.end());
}

void add_teachers(GraphSpec& spec, const TrainRecipe& recipe) {
  const NodeSpec batch = training_batch(spec);
  insert_before(spec, batch.name,
                {{"batch", "batch_teacher", batch.settings},
                 {"infer", "teacher", teacher_settings(recipe.teachers)},
                 {"soft_labels", "soft_labels"}});
  spec.set("read_train.keep", to_setting(std::string("all")));
  spec.set("train.targets", to_setting(std::string("votes")));
  if (recipe.unlabelled.empty()) return;
  const Settings more{{"path", to_setting(training_split(recipe.unlabelled))}, {"shuffle", to_setting(true)}};
  insert_after(spec, "read_train",
               {{"read_shards", "read_unlabelled", more}, {"mix", "mix", {}, {"read_train", "read_unlabelled"}}});
}

void add_balancing(GraphSpec& spec) {
  insert_after(spec, "read_train",
               {{"balance", "balance", {{"power", to_setting(balance_power)}}},
                {"shuffle", "shuffle", {{"buffer", to_setting(balance_shuffle_buffer)}}}});
}

void accumulate_gradients(GraphSpec& spec, int batches) {
  NodeSpec& batch = training_batch(spec);
  int size = Batch{}.size;
  // A bad size stays, for the node to refuse.
  if (!batch.settings.contains("size") || Codec<int>::read(batch.settings["size"], size))
    batch.settings["size"] = to_setting(std::int64_t{size} * batches);
  spec.set("train.micro_batches", to_setting(batches));
}

/// The starting model decides the architecture and the input size.
void prepare_fine_tuning(GraphSpec& spec) {
  spec.find("train")->settings.erase("architecture");
  spec.find("train")->settings.erase("input.size");
  spec.set("train.rate", to_setting(fine_tuning_rate));
  spec.set("train.head_rate", to_setting(fine_tuning_head_rate));
}

Train options_of(GraphSpec& spec) {
  const NodeSpec& node = *spec.find("train");
  if (!node.settings.contains("out")) throw UsageError("train needs --out RUN, the folder for the model.");
  return Train::schema().parse(node.settings, node.where);
}

}  // namespace

GraphSpec train_graph(const TrainRecipe& recipe) {
  GraphSpec spec = read_recipe(recipe.recipe);
  if (recipe.teachers.empty() && !recipe.unlabelled.empty()) throw UsageError("--unlabelled needs a --teacher.");
  if (!recipe.teachers.empty()) add_teachers(spec, recipe);
  if (recipe.balance) add_balancing(spec);
  if (GraphSpec edited = spec; recipe.recipe == "best" || recipe.recipe == "fast") {
    recipe.edit(edited);
    if (!options_of(edited).model.empty()) prepare_fine_tuning(spec);
  }
  recipe.edit(spec);
  if (recipe.accumulate > 1) accumulate_gradients(spec, recipe.accumulate);
  const Train train = options_of(spec);
  if (!recipe.teachers.empty()) {
    spec.find("teacher")->settings.insert({{"device", to_setting(train.device)},
                                           {"precision", to_setting(train.precision)},
                                           {"cuda_graph", to_setting(train.cuda_graph)}});
  }

  const InputSpec start = train.model.empty() ? InputSpec{} : read_model_info(find_model(train.model)).input;
  const int size = train.input_size.value_or(start.size);
  if (fill_in_sizes(spec, size)) {
    for (std::size_t i = start.steps.size(); i > 0; --i)
      insert_after_readers(spec, cat("model_step_", i), start.steps[i - 1]);
  }
  if (train.keeps_model_input()) insert_color_and_size(spec, start);
  if (!connect_data(spec, recipe, train)) recipe.on_warning("There is no validation split, so the last epoch is kept.");
  if (recipe.recipe == "paper") recipe.on_warning(departures_from_paper(spec, train, size));
  return spec;
}

}  // namespace swaflow
