// Your own LibTorch loop, fed by a graph: a linear classifier on the shards in data/train.
#include <torch/nn/modules/linear.h>
#include <torch/optim/sgd.h>

#include <iostream>

#include <swaflow/nodes/nodes.hpp>

int main() try {
  using namespace swaflow;
  constexpr int side = 32;
  constexpr int classes = 8;

  Graph graph({.seed = 1});
  auto faces = graph.source(ReadShards{.path = "data/train", .shuffle = true, .epochs = 5, .keep = "labelled"});
  Stream batches(faces | Resize{{side, side}} | Flip{} | Normalize{} | Batch(64) | ToTensors{});

  torch::manual_seed(1);
  torch::nn::Linear model(3 * side * side, classes);
  torch::optim::SGD optimizer(model->parameters(), 1e-3);
  for (Tensors& batch : batches) {
    // The tensor borrows the batch's memory, which lasts until the next turn of the loop.
    const auto images = torch::from_blob(batch.values.get(), batch.shape).permute({0, 3, 1, 2});
    const auto loss = torch::cross_entropy_loss(model(images.flatten(1)), torch::tensor(batch.labels));
    optimizer.zero_grad();
    loss.backward();
    optimizer.step();
    std::cout << "epoch " << batches.epoch() << " loss " << loss.item<float>() << "\n";
  }
  std::cerr << batches.report();
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
