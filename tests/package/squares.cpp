#include <iostream>

#include <swaflow/pipeline/pipeline.hpp>

int main() {
  swaflow::Graph graph({.threads = 2});
  graph.source(std::vector{1, 2, 3}) | [](int n) { return n * n; } | [](int n) { std::cout << n << " "; };
  graph.run();
}
