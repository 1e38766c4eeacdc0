#pragma once

#include <swaflow/model/faces/detector.hpp>

namespace swaflow::faces {

/// YuNet, from the installed .safetensors file or its authors' .onnx file. It finds what cv::FaceDetectorYN does, by
/// our own layers. Null if the file holds another network; Error or cv::Exception if it holds none.
/// It gives `gpu` the images that that takes.
std::unique_ptr<Detector> load_yunet(const fs::path& file, std::shared_ptr<YuNetQueue> gpu = {});

/// For a file that `load_yunet` accepts.
std::shared_ptr<YuNetQueue> start_yunet_queue(const fs::path& file, const DeviceConfig& device);

}  // namespace swaflow::faces
