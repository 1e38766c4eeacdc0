#pragma once

#include <swaflow/model/faces/detector.hpp>

namespace swaflow::faces {

/// YuNet, from the bytes of its .onnx file. It finds what cv::FaceDetectorYN does, by our own layers.
/// Null if the file holds another network; cv::Exception if it holds none.
std::unique_ptr<Detector> load_yunet(const std::string& onnx);

}  // namespace swaflow::faces
