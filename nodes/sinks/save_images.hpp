#pragma once

#include <swaflow/datasets/storage/file_name.hpp>
#include <swaflow/nodes/sample.hpp>
#include <swaflow/pipeline/bind.hpp>

namespace swaflow {

struct SaveImages {
  using Input = Sample;
  using Output = void;

  std::filesystem::path out{};
  std::string format = "png";
  bool overwrite = false;

  static Schema<SaveImages> schema();
  [[nodiscard]] std::unique_ptr<Node> make() const;
};

struct SavePreview {
  using Input = Samples;
  using Output = void;

  std::filesystem::path out{};
  int count = 4;
  bool overwrite = false;

  static Schema<SavePreview> schema();
  [[nodiscard]] std::unique_ptr<Node> make() const;
};

/// How the name of a sample's saved file starts: as its own file's, with a frame's time so that frames sort in order.
std::string saved_stem(const std::string& sample_name);

/// The bytes of an image file. `format` is an extension, such as "png".
std::string encode(const cv::Mat& gray_or_rgb, const std::string& format);

}  // namespace swaflow
