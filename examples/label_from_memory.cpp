// label_from_memory PHOTO [MODEL]: labels a cv::Mat, as a camera or a server would have one.
#include <iostream>

#include <opencv2/imgcodecs.hpp>

#include <swaflow/nodes/network/labeller.hpp>

int main(int count, char** words) try {
  if (count < 2) throw swaflow::UsageError("usage: label_from_memory PHOTO [MODEL]");
  const cv::Mat rgb = cv::imread(words[1], cv::IMREAD_COLOR_RGB);

  swaflow::Labeller labeller({.infer = {.model = count > 2 ? words[2] : ""}});
  const auto answer = labeller.submit(rgb).get();
  for (const auto& face : answer.items) std::cout << face.prediction.label() << " at " << face.record.box << "\n";

  for (const auto& failure : answer.failures) std::cout << failure.status << "\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
