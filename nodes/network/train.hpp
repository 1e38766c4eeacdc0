#pragma once

#include <swaflow/model/training/epoch_result.hpp>
#include <swaflow/nodes/sample.hpp>
#include <swaflow/pipeline/bind.hpp>

namespace swaflow {

/// Metadata, from a train node.
struct TrainingInfo {
  bool validates = false;
};

/// Declared by a node after train, to end the run between two epochs on every rank. It must depend only on the history,
/// so that a resumed run ends at the same epoch.
struct StopRule {
  std::function<bool(std::span<const EpochResult> history)> should_stop;
};

/// Trains a network on its first input and, after each epoch, validates on its second, if it has one. It gives each
/// epoch's result; a resumed run gives the earlier ones again first. Under torchrun or srun, each rank takes a slice of
/// every batch, and rank 0 gives the results.
/// The defaults are the SWA-Net paper's. The schema says what each field does.
///
///     inputs(train | Flip{} | Batch(64), valid | Batch(64)) | Train{.out = "run", .epochs = 10};
struct Train {
  using Input = Samples;
  using Output = EpochResult;
  static constexpr int max_inputs = 2;
  static constexpr bool may_end_branch = true;

  std::filesystem::path out{};
  int epochs = 60;
  std::string select = "valid";

  std::string architecture = "swanet";
  std::optional<int> input_size{};
  std::string color = "auto";
  /// The architecture's own, such as "window.scale".
  Settings settings{};
  std::vector<std::string> classes{};
  std::string backbone = "timm/resnet18.a1_in1k";
  std::filesystem::path model{};
  bool freeze_backbone = false;
  bool freeze_batch_norm = false;
  double distill = 0.3;

  std::string targets = "majority";
  std::string optimizer = "adam";
  double rate = 2e-4;
  double head_rate = 1;
  double weight_decay = 1e-4;
  double clip = 0;
  std::string schedule = "exponential";
  double gamma = 0.9;
  double warmup = 0;
  double average = 0;

  bool calibrate = false;
  bool mirror = false;
  bool half = false;
  bool store_preprocessing = true;

  std::optional<std::int64_t> max_steps{};
  std::optional<std::int64_t> checkpoint_every{};
  bool overwrite = false;
  int timeout = 300;
  std::string device = "auto";
  std::string precision = "auto";
  bool cuda_graph = true;
  bool deterministic = false;

  std::string select_by = "accuracy";
  double logit_adjustment = 0;
  double rare_below = 1;
  int micro_batches = 1;

  static Schema<Train> schema();
  [[nodiscard]] std::unique_ptr<Node> make() const;

  /// A model that has seen only small grey faces goes on seeing such, as a few images would not teach it others.
  [[nodiscard]] bool keeps_model_input() const { return !model.empty() && color == "auto"; }
};

}  // namespace swaflow
