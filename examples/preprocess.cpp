// Drops blurry faces, equalizes the rest, and saves them as shards and as previews.
#include <iostream>

#include <swaflow/nodes/nodes.hpp>

int main() try {
  using namespace swaflow;
  Graph graph;
  auto faces = graph.source(ReadDataset{"faces"}) | Decode{} | DropBlurry{.min_sharpness = 100} | Equalize{};
  faces | WriteShards{"shards"};
  faces | Batch(32) | SavePreview{"previews"};
  std::cout << graph.run();
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
