#include <swaflow/nodes/label/find_faces.hpp>

#include <swaflow/datasets/decode.hpp>
#include <swaflow/nodes/image/geometry.hpp>
#include <swaflow/nodes/label/crash_guard.hpp>
#include <swaflow/nodes/label/walk.hpp>

namespace swaflow {
namespace {

class FindFacesNode : public Node {
 public:
  explicit FindFacesNode(FindFaces options) : options_(std::move(options)) {}

  [[nodiscard]] Execution execution() const override { return {.parallel = true}; }

  void accept(Item& item, Output& out) override {
    auto& file = item.value.as<ImageFile>();
    load_content(file, item.origin);
    const std::string content = std::move(file.content);
    const DecodeOptions options{.max_pixels = options_.max_megapixels * 1'000'000ULL, .at_least = options_.max_side};
    const Image image = file.pixels.empty() ? decode(content, options) : Image{file.pixels, file.pixels.size()};
    if (file.record.box.empty()) file.record.box = {{}, cv::Size2f(image.size)};
    Sample sample = LimitSize{options_.max_side}(Sample(image.pixels, file));
    sample.fields["crop"] = sample.pixels();
    out.push(std::move(sample), item.origin);
  }

 private:
  FindFaces options_;
};

}  // namespace

cv::Mat crop_of(const Sample& sample) {
  return sample.fields.contains("crop") ? sample.field<cv::Mat>("crop") : sample.pixels();
}

Schema<FindFaces> FindFaces::schema() {
  return Schema<FindFaces>("find_faces", "Decodes each image and gives its faces.")
      .param("detector", &FindFaces::detector, "none takes each image as one face.", {.choices = {"auto", "none"}})
      .param("model", &FindFaces::model, "The model whose framing to use.", {.adjustable = true})
      .param("max_side", &FindFaces::max_side, "A larger crop is shrunk to this.", {.min = 16, .max = 4096})
      .param("max_megapixels", &FindFaces::max_megapixels, "A larger image is too_large.", {.min = 1})
      .check([](const FindFaces& step) {
        if (step.detector != "none") throw UsageError("there is no detector yet. Add --detector none.");
      });
}
std::unique_ptr<Node> FindFaces::make() const { return std::make_unique<FindFacesNode>(*this); }

}  // namespace swaflow
