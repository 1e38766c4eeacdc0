// A node of your own, for graph files:  swaflow graph run sharpen.yaml --plugin libsharpen.so
#include <opencv2/imgproc.hpp>

#include <swaflow/nodes/sample.hpp>
#include <swaflow/pipeline/registry.hpp>

struct Sharpen {
  double amount = 1;

  static auto schema() {
    return swaflow::Schema<Sharpen>("sharpen", "An unsharp mask.")
        .param("amount", &Sharpen::amount, "How much of the detail is added again.", {.min = 0, .max = 5});
  }

  swaflow::Sample operator()(swaflow::Sample sample) const {
    cv::Mat soft;
    cv::GaussianBlur(sample.pixels(), soft, {5, 5}, 1);
    cv::addWeighted(sample.pixels(), 1 + amount, soft, -amount, 0, sample.edit());
    return sample;
  }
};

extern "C" void swaflow_register(swaflow::Registry& registry) { registry.add<Sharpen>(); }
