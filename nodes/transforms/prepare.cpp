#include <swaflow/nodes/transforms/prepare.hpp>

#include <swaflow/core/install.hpp>
#include <swaflow/datasets/remote/local_copy.hpp>
#include <swaflow/datasets/remote/paths.hpp>
#include <swaflow/model/files/model_file.hpp>
#include <swaflow/nodes/metadata.hpp>
#include <swaflow/nodes/transforms/preprocessing.hpp>

namespace swaflow {
namespace {

class PrepareNode : public Node {
 public:
  explicit PrepareNode(Prepare options) : options_(std::move(options)) {}

  [[nodiscard]] Execution execution() const override { return {.parallel = true}; }

  void open() override {
    const InputSpec input = read_model_info(model_for(context(), options_.model)).input;
    preprocess_.emplace(input, context());
    metadata().set(PreparedInput{input});
  }

  void accept(Item& item, Output& out) override {
    (*preprocess_)(item.value.as<Sample>());
    out.push(std::move(item));
  }

 private:
  Prepare options_;
  std::optional<Preprocessor> preprocess_;
};

}  // namespace

fs::path find_model(const fs::path& model) {
  if (model.empty() || (model == "bundled" && !fs::exists(model))) return share_folder() / "models/ferplus.safetensors";
  if (model == "fast" && !fs::exists(model)) return share_folder() / "models/fast.safetensors";
  fs::path file = is_folder(model) ? model / "model.safetensors" : model;
  if (is_url(file.native())) return local_copy(file);
  if (!fs::exists(file))
    throw Error(file, ": there is no such model. Give bundled, fast, a model file or a run's folder.");
  return file;
}

fs::path model_for(const Context& context, const fs::path& named) {
  std::vector<fs::path> models;
  if (!named.empty()) models.push_back(find_model(named));
  for (const ModelChoice* choice : context.downstream().all<ModelChoice>()) models.push_back(find_model(choice->model));
  if (models.empty()) return find_model("");
  for (const fs::path& other : models) {
    if (other == models.front() || model_hash(other) == model_hash(models.front())) continue;
    throw UsageError(context.name(), " cannot prepare images for both ", models.front(), " and ", other,
                     ". Name the model once, on the node that runs it, and give each model its own branch.");
  }
  return models.front();
}

void fit_to_model(LazyImage& image, const InputSpec& input) {
  // Only a prepare node, which has applied the steps, should have normalized it.
  const Preprocessor preprocess(image.is_normalized() ? InputSpec{input.size} : input);
  preprocess(image);
}

std::vector<ImageView> views_for(Samples& batch, const InputSpec& input) {
  std::vector<ImageView> views;
  views.reserve(batch.size());
  for (Sample& sample : batch) {
    fit_to_model(sample, input);
    views.push_back(sample.view());
  }
  return views;
}

Schema<Prepare> Prepare::schema() {
  return Schema<Prepare>("prepare",
                         "Gives each image the colour, sharpness, preprocessing steps, size and scale that a model was "
                         "validated with. "
                         "Without this node, infer does so itself, on one thread.")
      .one_to_one()
      .param("model", &Prepare::model,
             "A model file or a run's folder. By default that of the infer node after it, or else the bundled one.",
             {.adjustable = true});
}
std::unique_ptr<Node> Prepare::make() const { return std::make_unique<PrepareNode>(*this); }

}  // namespace swaflow
