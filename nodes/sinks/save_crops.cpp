#include <swaflow/nodes/sinks/save_crops.hpp>

#include <fcntl.h>

#include <format>

#include <swaflow/core/url.hpp>
#include <swaflow/datasets/storage/path_text.hpp>
#include <swaflow/nodes/faces/find_faces.hpp>
#include <swaflow/nodes/metadata.hpp>
#include <swaflow/nodes/sinks/save_images.hpp>

namespace swaflow {
namespace {

class SaveCropsNode : public Node {
 public:
  explicit SaveCropsNode(SaveCrops options) : options_(std::move(options)) {}

  [[nodiscard]] Execution execution() const override { return {.parallel = true}; }
  void declare(TypeMap& upstream) override { upstream.add(OutputPath{options_.out}); }
  void open() override { metadata().set(CropsSaved{}); }

  void accept(Item& item, Output& out) override {
    auto& sample = item.value.as<Sample>();
    const std::string png = encode(crop_of(sample), "png");
    // The content is in the name, so that no other crop is ever replaced, and one that was cut off is.
    const std::string name = std::format("{}-{}-{:016x}.png", saved_stem(sample.name()), sample.record.face,
                                         hash_text(sample.name()) ^ hash_text(png));
    const fs::path folder = options_.out / (sample.prediction.classes ? safe_file_name(sample.prediction.label()) : "");
    make_folders(folder);
    const File file(folder / name, O_WRONLY | O_CREAT);
    file.write(png);
    // The row that names it counts as done, and NFS may report a full quota only here.
    file.sync();
    sample.fields[crop_file_field] = with_urls(folder / name);
    out.push(std::move(item));
  }

 private:
  SaveCrops options_;
};

}  // namespace

Schema<SaveCrops> SaveCrops::schema() {
  return Schema<SaveCrops>("save_crops",
                           "Saves each face as a PNG in a folder for its predicted label, and passes it on. "
                           "write_labels then names the file in the column 'crop'.")
      .param("out", &SaveCrops::out, "The folder.", {.required = true});
}
std::unique_ptr<Node> SaveCrops::make() const { return std::make_unique<SaveCropsNode>(*this); }

}  // namespace swaflow
