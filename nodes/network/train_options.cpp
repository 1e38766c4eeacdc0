#include <swaflow/model/runtime/architectures.hpp>
#include <swaflow/nodes/network/device_options.hpp>
#include <swaflow/nodes/network/train.hpp>

namespace swaflow {
namespace {

void check_network(const Train& train) {
  // A model to fine-tune brings its own architecture, which is known once it is opened.
  if (!train.model.empty()) return;
  for (const Description& network : network_descriptions()) {
    if (network.name != train.architecture) continue;
    Description both = Train::schema().description();
    both.parameters.insert(both.parameters.end(), network.parameters.begin(), network.parameters.end());
    for (const auto& [key, setting] : train.settings) {
      if (!both.find(key)) throw UsageError(both.describe_fault(key, setting));
    }
  }
  complete_network_settings({.architecture = train.architecture,
                             .input = {.size = train.input_size.value_or(InputSpec{}.size)},
                             .settings = train.settings});
}

}  // namespace

Schema<Train> Train::schema() {
  const Rule adjustable{.adjustable = true};
  return with_device_options(
      Schema<Train>(
          "train",
          "Trains a network on its first input, and after each epoch validates on its second. It gives each epoch's "
          "result. Run again, it resumes from its checkpoint.")
          .collective()
          .param("out", &Train::out, "The run's folder.", {.required = true, .adjustable = true})
          .param("epochs", &Train::epochs, "Passes over the data.", {.min = 1})
          .param("select", &Train::select,
                 "Keep the epoch that is best on the second input, or the last. 'test' says that the second input is "
                 "test data, and marks the metrics as optimistic.",
                 {.choices = {"valid", "last", "test"}})
          .param("select_by", &Train::select_by, "The validation metric that says which epoch is best.",
                 {.choices = {"accuracy", "mean_recall", "loss"}})
          .param("architecture", &Train::architecture, "swanet, convnet, or a network from a plugin.")
          .param("input.size", &Train::input_size,
                 "The side of the network's input. With none, that of 'model', or 224.", {.min = 8, .max = 2048})
          .param("input.color", &Train::color,
                 "Whether the model is to see only grey. auto follows 'model', or else the data.",
                 {.choices = {"auto", "gray", "rgb"}})
          .param("classes", &Train::classes,
                 "The classes to learn. Empty for those of 'model', if any, and of the data.")
          .param("backbone", &Train::backbone, "A name on the Hugging Face hub, a .safetensors or .pth file, or none.")
          .param("model", &Train::model, "A swaflow model to fine-tune, in place of 'backbone'.", adjustable)
          .param("freeze_backbone", &Train::freeze_backbone, "Train only what follows the backbone.")
          .param("freeze_batch_norm", &Train::freeze_batch_norm,
                 "Every BatchNorm uses its stored statistics, and keeps them.")
          .param("distill", &Train::distill,
                 "When fine-tuning, targets are the starting model's predictions, moved until the label has 1 - "
                 "distill. BatchNorm is then frozen. 0 learns the labels alone.",
                 {.min = 0, .max = 0.45})
          .param("targets", &Train::targets, "Learn the label, or soft labels where an image has votes.",
                 {.choices = {"majority", "votes"}})
          .param("logit_adjustment", &Train::logit_adjustment,
                 "Divides each class's votes by its frequency to this power, which raises the recall of rare classes.",
                 {.min = 0, .max = 1})
          .param(
              "rare_below", &Train::rare_below,
              "'logit_adjustment' treats all classes with this fraction of the images, or more, as equally frequent.",
              {.min = 0, .max = 1})
          .param("micro_batches", &Train::micro_batches,
                 "Each batch goes through the network in this many parts, and their gradients are accumulated.",
                 {.min = 1, .max = 1024})
          .param("optimizer", &Train::optimizer, "adam adds the decay to each gradient; adamw shrinks the matrices.",
                 {.choices = {"adam", "adamw"}})
          .param("rate", &Train::rate, "The learning rate.", {.min = 0})
          .param("head_rate", &Train::head_rate,
                 "Multiplies the learning rate outside the backbone; with 'distill', in the last layer only.",
                 {.min = 0})
          .param("weight_decay", &Train::weight_decay, "See 'optimizer'.", {.min = 0})
          .param("clip", &Train::clip, "The greatest norm of the gradients. 0 for no limit.", {.min = 0})
          .param("schedule", &Train::schedule, "The rate falls by 'gamma' after each epoch, or along a cosine to 0.",
                 {.choices = {"exponential", "cosine"}})
          .param("gamma", &Train::gamma, "See 'schedule'.", {.min = 0, .max = 1})
          .param("warmup", &Train::warmup, "The fraction of the run over which the learning rate first rises.",
                 {.min = 0, .max = 0.9})
          .param("average", &Train::average,
                 "The decay of a moving average of the weights, which is then the model. 0 for none.",
                 {.min = 0, .max = 1})
          .param("calibrate", &Train::calibrate,
                 "Fit the model's temperature on the validation data, if that has 100 images or more.")
          .param("mirror", &Train::mirror,
                 "The model averages each image with its mirror image, at twice the work. A distilled model does if "
                 "its start did.")
          .param("half", &Train::half, "Store the model as float16.")
          .param("store_preprocessing", &Train::store_preprocessing,
                 "The model holds the transforms of the validation input, and they are applied wherever it runs.",
                 adjustable)
          .param("max_steps", &Train::max_steps, "Stop after this many steps in all, without changing the schedule.",
                 {.min = 0, .adjustable = true})
          .param("checkpoint_every", &Train::checkpoint_every,
                 "Steps between checkpoints. With none, five minutes. Each epoch ends with one too.",
                 {.min = 1, .adjustable = true})
          .param("overwrite", &Train::overwrite, "Start again.", adjustable)
          .param("timeout", &Train::timeout, "Seconds that a rank waits for another, under torchrun or srun.",
                 {.min = 1, .max = 86400, .adjustable = true})
          .param("deterministic", &Train::deterministic,
                 "On a GPU, use only cuDNN's deterministic algorithms, and do not choose among them by timing.",
                 adjustable)
          .other_keys(&Train::settings, "The architecture's own settings.")
          .check(check_network));
}

}  // namespace swaflow
