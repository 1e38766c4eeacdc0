// The geometry, with a detector that sees bright squares. tests/apps has the real detectors.
#include <opencv2/imgproc.hpp>

#include <swaflow/core/random.hpp>
#include <swaflow/model/faces/search.hpp>
#include <swaflow/tests/support.hpp>

namespace swaflow::faces {
namespace {

class SquareDetector : public Detector {
 public:
  std::vector<Face> scan(const cv::Mat& pixels, float /*min_score*/) override {
    largest_input = std::max({largest_input, pixels.cols, pixels.rows});
    cv::Mat labels;
    cv::Mat boxes;
    cv::Mat middles;
    std::vector<Face> faces;
    for (int i = cv::connectedComponentsWithStats(pixels > 160, labels, boxes, middles) - 1; i > 0; --i) {
      const cv::Rect2f box = boxes.at<cv::Rect>(i, 0);
      if (box.height >= 8) faces.push_back({{(box.tl() + box.br()) / 2, box.size(), 0}, 0.95F});
    }
    return faces;
  }

  int largest_input = 0;
};

/// As a JPEG decoder gives it.
Photo::View reduced(const cv::Mat& pixels, cv::Rect region, int at_least) {
  int step = 1;
  while (step < 8 && std::max(region.width, region.height) / (2 * step) >= at_least) step *= 2;
  region = cv::Rect(cv::Point(region.x / step, region.y / step) * step, region.br() + cv::Point(step, step));
  region &= cv::Rect({}, pixels.size());
  const cv::Size size = region.size() / step;
  Photo::View view{{}, region.tl(), step};
  cv::resize(pixels({region.tl(), size * step}), view.pixels, size, 0, 0, cv::INTER_AREA);
  return view;
}

TEST(Photo, AnUprightFrameIsCroppedExactly) {
  cv::Mat pixels(200, 300, CV_8UC3);
  cv::randu(pixels, 0, 256);
  const cv::Mat part = pixels({50, 20, 100, 100});
  EXPECT_EQ(cv::norm(Photo(pixels).crop({{100, 70}, {100, 100}, 0}, 256), part), 0);
  cv::Mat rotated;
  cv::rotate(part, rotated, cv::ROTATE_90_CLOCKWISE);
  EXPECT_EQ(cv::norm(Photo(pixels).crop({{100, 70}, {100, 100}, -90}, 256), rotated), 0);
}

TEST(Photo, TheEdgeGoesOnInACropAndIsGreyWhenResampled) {
  const Photo photo(cv::Mat(60, 60, CV_8U, cv::Scalar(200)));
  const cv::RotatedRect frame({0, 0}, {64, 64}, 10);
  EXPECT_EQ(cv::countNonZero(photo.crop(frame, 256) != 200), 0);
  EXPECT_EQ(photo.resample(frame, {32, 32}).at<std::uint8_t>(0, 0), 128);
}

TEST(Photo, APointKeepsItsPlaceAtAnySizeAndTilt) {
  Random random(1);
  for (int trial = 0; trial < 30; ++trial) {
    const cv::Point spot(400 + random.below(200), 300 + random.below(200));
    cv::Mat pixels = cv::Mat::zeros(801, 1003, CV_8U);
    pixels({spot - cv::Point(20, 20), cv::Size(40, 40)}) = 255;
    const auto side = float(150 + random.below(230));
    const cv::RotatedRect frame(spot + cv::Point(15, -20), {side, side}, float(random.below(360)));
    Photo photo(pixels.size(), reduced(pixels, {{}, pixels.size()}, 120),
                [&](cv::Rect region, int at_least) { return reduced(pixels, region, at_least); });
    if (trial % 2 == 0) photo.require_detail(frame.boundingRect(), 1 + random.below(4));
    for (const cv::Mat& seen : {photo.crop(frame, 96), photo.resample(frame, {64, 64})}) {
      const cv::Moments mass = cv::moments(seen);
      const cv::Point2d middle(mass.m10 / mass.m00 + 0.5, mass.m01 / mass.m00 + 0.5);
      EXPECT_LT(cv::norm(from_frame(frame, seen.size(), middle) - cv::Point2f(spot)), 1) << "trial " << trial;
    }
  }
}

TEST(Framing, FaceInUndoesFrameOf) {
  const Framing framing{1.4, 0.05, -0.1};
  const cv::RotatedRect upright = frame_of({{{100, 100}, {40, 50}, 0}}, framing);
  EXPECT_LT(cv::norm(upright.center - cv::Point2f(103.5, 93)), 1e-3);
  const Face back = face_in(frame_of({{{100, 100}, {40, 50}, 30}}, framing), framing);
  EXPECT_LT(cv::norm(back.box.center - cv::Point2f(100, 100)), 1e-3);
  EXPECT_FLOAT_EQ(back.box.size.height, 50);
}

/// Expects a search to find each square in a large JPEG. Gives the step of each decoding after the first.
std::vector<int> later_decodings(const std::vector<cv::Rect>& squares, bool random_access = false,
                                 int max_sharp_area = 3000 * 4000) {
  cv::Mat pixels = cv::Mat::zeros(3000, 4000, CV_8U);
  for (const cv::Rect& square : squares) pixels(square) = 255;
  std::vector<int> steps;
  const auto decode = [&](cv::Rect region, int at_least) {
    Photo::View view = reduced(pixels, region, at_least);
    steps.push_back(view.step);
    if (view.step == 1) {
      EXPECT_LE(region.area(), max_sharp_area);
    }
    return view;
  };
  Photo photo(pixels.size(), reduced(pixels, {{}, pixels.size()}, 640), decode, random_access);
  SquareDetector detector;
  const Found found = search(detector, photo);
  EXPECT_EQ(found.faces.size(), squares.size());
  for (std::size_t i = 0; i < found.faces.size(); ++i) {
    const cv::Rect2f square = squares.at(i);
    EXPECT_LT(cv::norm(found.faces[i].box.center - (square.tl() + square.br()) / 2), 2 + square.width / 50);
  }
  EXPECT_EQ(detector.largest_input, 800);
  return steps;
}

TEST(Search, ALargePhotoIsDecodedAgainAtMostOnceAndNoSharperThanItsFacesNeed) {
  const cv::Rect large(2600, 300, 1000, 1000);
  EXPECT_THAT(later_decodings({large}), testing::IsEmpty());
  EXPECT_THAT(later_decodings({{300, 2000, 250, 250}, large}), testing::ElementsAre(2));
  // The first is too small for the first look, and the second only just large enough.
  EXPECT_THAT(later_decodings({{300, 2800, 28, 28}, {1970, 1470, 60, 60}, large}), testing::ElementsAre(1));
}

TEST(Search, WithRandomAccessOnlyTheSurroundingsOfSmallFacesAreDecodedInFull) {
  EXPECT_THAT(later_decodings({{300, 2000, 250, 250}, {3500, 200, 120, 120}}, true, 3000 * 4000 / 50),
              testing::UnorderedElementsAre(1, 2));
}

TEST(Search, APhotoWithTinyFacesIsDecodedOnceInFullEvenWithRandomAccess) {
  EXPECT_THAT(later_decodings({{300, 2800, 28, 28}, {1970, 1470, 60, 60}}, true), testing::ElementsAre(1));
}

}  // namespace
}  // namespace swaflow::faces
