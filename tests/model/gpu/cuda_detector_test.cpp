#include <future>

#include <opencv2/imgcodecs.hpp>
#include <opencv2/imgproc.hpp>

#include <swaflow/core/install.hpp>
#include <swaflow/model/faces/detector.hpp>
#include <swaflow/tests/model/gpu/cuda.hpp>

namespace swaflow::test {
namespace {

using faces::Face;

constexpr float min_score = 0.5F;

faces::DetectorFile yunet_on(const DeviceConfig& device) {
  faces::DetectorFile file = faces::find_detector("yunet");
  file.use_device(device);
  return file;
}

/// One face, which is 110 pixels high before the zoom.
cv::Mat portrait(double zoom, cv::Size size, cv::ImreadModes mode = cv::IMREAD_COLOR_RGB) {
  const cv::Mat photo = cv::imread(share_folder() / "photos/astronaut.png", mode);
  const cv::Matx23d centre_face(zoom, 0, size.width / 2.0 - 226 * zoom, 0, zoom, size.height / 2.0 - 118 * zoom);
  cv::Mat view;
  cv::warpAffine(photo, view, centre_face, size);
  return view;
}

void expect_near(const std::vector<Face>& found, const std::vector<Face>& wanted, double pixels) {
  ASSERT_FALSE(wanted.empty());
  ASSERT_EQ(found.size(), wanted.size());
  for (std::size_t i = 0; i < found.size(); ++i) {
    EXPECT_LE(cv::norm(found[i].box.center - wanted[i].box.center), pixels);
    EXPECT_LE(cv::norm(cv::Point2f(found[i].box.size - wanted[i].box.size)), pixels);
    EXPECT_LE(cv::norm(*found[i].landmarks, *wanted[i].landmarks, cv::NORM_INF), pixels);
    EXPECT_NEAR(found[i].score, wanted[i].score, pixels / 100);
  }
}

TEST_F(Cuda, FindsTheFacesThatTheCpuDoes) {
  const auto host = yunet_on(cpu()).load();
  const faces::DetectorFile file = yunet_on(gpu());
  ASSERT_TRUE(file.gpu);
  const auto device = file.load();
  // A face for each level, in images that need padding, are grey, or are part of a wider one.
  for (const cv::Mat& image : {portrait(0.25, {301, 270}), portrait(1, {256, 320}, cv::IMREAD_GRAYSCALE),
                               portrait(2.5, {400, 420})({9, 5, 380, 410})}) {
    expect_near(device->scan(image, min_score), host->scan(image, min_score), 0.01);
  }
}

TEST_F(Cuda, AnImagesFacesDoNotDependOnItsBatch) {
  const faces::DetectorFile file = yunet_on(gpu());
  const auto scan = [&](int number) { return file.load()->scan(portrait(0.5 + 0.1 * number, {256, 256}), min_score); };
  std::array<std::future<std::vector<Face>>, 5> together;
  for (int number = 0; auto& faces : together) faces = std::async(std::launch::async, scan, number++);
  for (const auto& faces : together) faces.wait();
  for (int number = 0; auto& faces : together) expect_near(faces.get(), scan(number++), 0);
}

}  // namespace
}  // namespace swaflow::test
