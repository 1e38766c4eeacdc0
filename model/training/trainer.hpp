#pragma once

#include <memory>

#include <swaflow/core/files.hpp>
#include <swaflow/model/distributed/process_group.hpp>
#include <swaflow/model/files/download.hpp>
#include <swaflow/model/files/model_info.hpp>
#include <swaflow/model/runtime/classifier.hpp>
#include <swaflow/model/runtime/device.hpp>

namespace swaflow {

struct TrainerOptions {
  std::uint64_t seed = 0;
  /// A name on the Hugging Face hub, a safetensors or .pth file, or "none". It fills the network's module named
  /// `backbone`, if there is one. Give "none" when a checkpoint is about to be loaded.
  std::string backbone = "timm/resnet18.a1_in1k";
  /// A swaflow model to start from, in place of `backbone`. Classes match by name, and new ones start fresh.
  fs::path model{};
  /// Keeps the backbone's weights and BatchNorm statistics as they are.
  bool freeze_backbone = false;
  /// Every BatchNorm uses its running statistics, and keeps them as they are.
  bool freeze_batch_norm = false;
  /// "adam" adds the decay to every gradient; "adamw" shrinks the matrices alone.
  std::string optimizer = "adam";
  double weight_decay = 1e-4;
  /// Multiplies the learning rate of the head, which is everything outside the backbone.
  double head_rate = 1;
  /// The head is only the parameters that have a row for each class.
  bool head_is_last_layer = false;
  /// The decay of a moving average of the weights, which is then what is scored and saved. 0 is off.
  double average = 0;
  /// The greatest norm of all gradients together. 0 is off.
  double clip = 0;
  /// For a `backbone` on the hub.
  DownloadOptions download{};
  /// The weight of a second loss: the squared distance of the logits from the logarithms of the targets that are above
  /// 0. Unlike cross-entropy, it also holds the unlikely classes in place.
  double logit_matching = 0;
  /// A step accumulates the gradients of this many parts of its images, to save memory. Each has at least two.
  int micro_batches = 1;
};

/// Means over the images of some steps.
struct Totals {
  double loss = 0;
  /// The fraction whose top class is the target's.
  double accuracy = 0;
  std::int64_t count = 0;
  /// False once a weight or statistic is infinite or NaN.
  bool weights_finite = true;
};

/// How one rank's images lie in the batch that all ranks share.
struct GlobalBatch {
  /// The images of all ranks.
  std::int64_t size = 0;
  /// The one before this rank's first, if that is to be mixed with it.
  std::optional<ImageView> previous{};
};

/// A network with its optimizer. It is made, used and destroyed on one thread.
///
///     Trainer trainer(info, {.seed = 1}, choose_device("auto", "auto", 0));
///     for (const auto& batch : batches) trainer.step(batch.images, batch.targets, 1, 2e-4);
///     trainer.save_model("model.safetensors", info, false);
class Trainer {
 public:
  Trainer(const ModelInfo& info, const TrainerOptions& options, const DeviceConfig& device);
  ~Trainer();

  /// One update, which does not wait for the device; the arguments may be freed on return. `targets` has a row of
  /// class probabilities for each image. Image i becomes mix * itself + (1 - mix) * image i - 1, and the first takes
  /// the last; the caller mixes the targets. A lone image is used twice, as BatchNorm needs two.
  void step(std::span<const ImageView> images, std::span<const float> targets, float mix, double rate,
            const GlobalBatch& global = {});
  /// Takes the weights and all other state from rank 0, and from now on takes each step with the group. `step` is then
  /// given this rank's images, which may be none, and the GlobalBatch. Totals are those of all ranks.
  void join(ProcessGroup& group);
  /// Of the steps since the last call. It waits for the device.
  Totals take_totals();
  /// With the averaged weights, and the mirror image if `info` asked for it. Training is not disturbed.
  Scores score(std::span<const ImageView> images);

  [[nodiscard]] std::int64_t steps() const;
  [[nodiscard]] std::int64_t parameter_count() const;
  /// Whether its network takes `TrainerOptions::backbone`.
  [[nodiscard]] bool has_pretrained_backbone() const;

  /// Everything needed to resume, with the caller's `progress`. On the CPU, or with `deterministic`, the run then goes
  /// on exactly as if unbroken.
  void save_checkpoint(const fs::path& path, const Settings& progress) const { checkpoint_writer(path, progress)(); }
  /// Returns the progress.
  Settings load_checkpoint(const fs::path& path);
  /// The averaged weights, as float16 if `half`. The architecture and its settings are the trainer's own.
  void save_model(const fs::path& path, const ModelInfo& info, bool half) const { model_writer(path, info, half)(); }

  // The same in two parts. From a GPU these copy the tensors, and any thread may then call the result at any time. On
  // the CPU they copy nothing, so call it before the next step.
  [[nodiscard]] std::function<void()> checkpoint_writer(const fs::path& path, const Settings& progress) const;
  [[nodiscard]] std::function<void()> model_writer(const fs::path& path, const ModelInfo& info, bool half) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// The network that fine-tuning `model` starts from: it has the classes of `info`, and does not mirror.
std::unique_ptr<Classifier> load_starting_model(ModelInfo info, const fs::path& model, const DeviceConfig& device);

/// Replaces a model file's description, and with `half` makes its weights float16. The architecture and its
/// settings stay the file's own.
void rewrite_model(const fs::path& path, const ModelInfo& info, bool half);

}  // namespace swaflow
