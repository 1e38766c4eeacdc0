#include <swaflow/nodes/network/infer.hpp>

#include <swaflow/model/mixture/classifier.hpp>
#include <swaflow/model/model_file.hpp>
#include <swaflow/model/swanet/inference.hpp>
#include <swaflow/nodes/metrics.hpp>
#include <swaflow/nodes/model_input.hpp>
#include <swaflow/nodes/network/compute_options.hpp>
#include <swaflow/nodes/roles.hpp>
#include <swaflow/pipeline/batch.hpp>

namespace swaflow {
namespace {

class InferNode : public Node, public Predictor {
 public:
  explicit InferNode(Infer options) : options_(std::move(options)) {}

  [[nodiscard]] Execution execution() const override { return {.own_threads = 1, .itemwise = true}; }
  [[nodiscard]] const ModelInfo& model() const override { return model_; }
  [[nodiscard]] const fs::path& model_path() const override { return path_; }

  void open() override {
    compute_ = choose_compute(options_.device, options_.precision, context().threads());
    path_ = find_model(options_.model);
    model_ = read_model_info(path_);
    classes_ = std::make_shared<const std::vector<std::string>>(model_.classes);
    context().note(cat("Device: ", is_mixture() ? "the CPU" : compute_.description, "."));
    context().note(describe_model(options_.model, model_));
  }

  void start() override {
    classifier_ = is_mixture() ? std::make_unique<MixtureClassifier>(load_mixture_classifier(path_))
                               : load_classifier(path_, compute_);
  }

  void accept(Item& item, Output& out) override {
    Samples batch = std::move(item.value.as<Samples>());
    // Fitting changes the pixels, and later nodes should see the ones that came in.
    Samples fitted(batch.size());
    for (std::size_t i = 0; i < batch.size(); ++i) static_cast<Canvas&>(fitted[i]) = batch[i];
    Scores scores =
        batch.empty() ? Scores{} : classifier_->score(pictures_for(fitted, model_.input), options_.embeddings);
    for (std::size_t i = 0; i < batch.size(); ++i) {
      Prediction& prediction = batch[i].prediction = {classes_, softmax(scores.logits[i], model_.temperature)};
      if (!std::isfinite(prediction.probabilities.front()))
        throw Error(path_, ": the model gives NaN. Train it again.");
      if (options_.embeddings) prediction.embedding = std::move(scores.embeddings.at(i));
    }
    unbatch(item, std::move(batch), out);
  }

 private:
  [[nodiscard]] bool is_mixture() const { return model_.architecture == MixtureClassifier::architecture; }

  Infer options_;
  Compute compute_;
  fs::path path_;
  ModelInfo model_;
  Classes classes_;
  std::unique_ptr<Classifier> classifier_;
};

}  // namespace

std::string describe_model(const fs::path& model, const ModelInfo& info) {
  const auto data = info.training.find("data");
  return cat("Model: ", model.empty() ? "bundled" : find_model(model).string(), " (", info.architecture, ", ",
             info.input.size, " pixels), trained on ",
             data == info.training.end() ? "data that it does not name" : to_string(data->second), ".");
}

Schema<Infer> Infer::schema() {
  return with_compute(
      Schema<Infer>("infer",
                    "Runs a model on batches, and gives their samples back in order, each with its prediction.")
          .param("model", &Infer::model, "A model file or a run's folder. Empty for the bundled model.",
                 {.adjustable = true})
          .param("embeddings", &Infer::embeddings, "Also keep the features that the model classifies."));
}
std::unique_ptr<Node> Infer::make() const { return std::make_unique<InferNode>(*this); }

}  // namespace swaflow
