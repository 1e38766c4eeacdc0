#include <swaflow/model/faces/detector.hpp>

#include <algorithm>

#include <opencv2/core.hpp>

#include <swaflow/core/error.hpp>
#include <swaflow/core/install.hpp>
#include <swaflow/model/faces/cascade.hpp>
#include <swaflow/model/faces/yunet.hpp>
#include <swaflow/model/files/safetensors.hpp>
#include <swaflow/model/runtime/device.hpp>

namespace swaflow::faces {
namespace {

constexpr const char* yunet_onnx = "face_detection_yunet_2023mar.onnx";

fs::path installed_yunet() { return share_folder() / "detectors/yunet.safetensors"; }
fs::path installed_cascade() { return share_folder() / "detectors/haarcascade_frontalface_alt2.xml"; }

fs::path variable(const char* name, const fs::path& fallback = {}) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != 0 ? value : fallback;
}

/// Where earlier versions downloaded YuNet to, or found it.
std::vector<fs::path> cached_yunets() {
  const fs::path home = variable("HF_HOME", variable("XDG_CACHE_HOME", variable("HOME") / ".cache") / "huggingface");
  const fs::path repository = variable("HF_HUB_CACHE", home / "hub") / "models--opencv--face_detection_yunet";
  std::vector<fs::path> paths{repository / "swaflow" / yunet_onnx};
  std::error_code absent;
  for (const fs::path& snapshot : fs::directory_iterator(repository / "snapshots", absent)) {
    paths.push_back(snapshot / yunet_onnx);
  }
  return paths;
}

}  // namespace

std::string DetectorFile::name() const {
  return cat(is_cascade() ? "OpenCV's cascade" : "YuNet", " (", hash_file(path), ")");
}

std::unique_ptr<Detector> DetectorFile::load() const {
  const auto refusal = [&] {
    return Error(path, ": swaflow cannot run this as a face detector. Give ", yunet_onnx, " or a cascade's .xml file.");
  };
  try {
    std::unique_ptr<Detector> detector = is_cascade() ? load_cascade(path) : load_yunet(path, gpu);
    if (!detector) throw refusal();
    // OpenCV complains of an empty cascade only when it is used.
    detector->scan(cv::Mat::zeros(64, 64, CV_8U), 1);
    return detector;
  } catch (const cv::Exception& error) {
    if (error.code == cv::Error::StsNoMem) throw;
    throw refusal();
  }
}

void DetectorFile::use_device(const DeviceConfig& device) {
  gpu.reset();
  if (!device.gpu || is_cascade()) return;
  // It throws if the file is no YuNet.
  static_cast<void>(load());
  gpu = start_yunet_queue(path, device);
}

DetectorFile find_detector(const std::string& choice) {
  if (choice == "cascade") return {installed_cascade()};
  if (choice != "auto" && choice != "yunet") {
    if (fs::is_regular_file(choice)) return {choice};
    if (choice.find_first_of("./") != std::string::npos) throw Error(choice, ": there is no such detector file.");
    throw UsageError("the detector cannot be '", choice, "'. Expected: yunet, cascade, none or a file.");
  }
  if (const fs::path named = variable("SWAFLOW_YUNET"); !named.empty()) {
    if (!fs::is_regular_file(named)) throw Error(named, ": SWAFLOW_YUNET names this, and there is no such file.");
    return {named};
  }
  if (!fs::is_regular_file(installed_yunet())) {
    throw Error(installed_yunet(), ": the face detector is not installed. Build swaflow with SWAFLOW_FETCH_YUNET on, ",
                "or set SWAFLOW_YUNET to a copy of ", yunet_onnx, ".");
  }
  return {installed_yunet()};
}

DetectorFile find_recorded_detector(const std::string& name) {
  std::vector<fs::path> paths{installed_yunet(), installed_cascade(), variable("SWAFLOW_YUNET")};
  std::ranges::copy(cached_yunets(), std::back_inserter(paths));
  for (const fs::path& path : paths) {
    std::error_code absent;
    if (fs::is_regular_file(path, absent) && DetectorFile{path}.name() == name) return {path};
  }
  throw Error("this output was begun with the detector ", name, ", which is neither installed nor in the Hugging Face ",
              "cache. To resume, give its file (usually ", yunet_onnx, ") as --detector FILE. To start again with the ",
              "installed detector, add --overwrite.");
}

}  // namespace swaflow::faces
