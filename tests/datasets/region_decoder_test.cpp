// Our decoder of baseline JPEGs beside libjpeg, which `decode` uses.
#include <opencv2/imgcodecs.hpp>
#include <opencv2/imgproc.hpp>

#include <swaflow/core/random.hpp>
#include <swaflow/datasets/codecs/region_decoder.hpp>
#include <swaflow/tests/support.hpp>

namespace swaflow::test {
namespace {

using namespace std::string_literals;

constexpr std::array samplings{cv::IMWRITE_JPEG_SAMPLING_FACTOR_444, cv::IMWRITE_JPEG_SAMPLING_FACTOR_420,
                               cv::IMWRITE_JPEG_SAMPLING_FACTOR_422, cv::IMWRITE_JPEG_SAMPLING_FACTOR_440};

std::string encoded(const cv::Mat& pixels, const std::vector<int>& parameters) {
  std::vector<std::uint8_t> bytes;
  cv::imencode(".jpg", pixels, bytes, parameters);
  return {bytes.begin(), bytes.end()};
}

/// Grey noise on colours that change so slowly that it hardly matters how they are interpolated.
std::string jpeg_of(cv::Size size, int channels, int noise, const std::vector<int>& parameters) {
  cv::RNG random(size.area());
  cv::Mat pixels(3, 3, CV_8UC(channels));
  random.fill(pixels, cv::RNG::UNIFORM, 60, 130);
  cv::resize(pixels, pixels, {400, 400});
  cv::Mat grain(size, CV_8U);
  random.fill(grain, cv::RNG::UNIFORM, 0, noise + 1);
  cv::merge(std::vector<cv::Mat>(channels, grain), grain);
  return encoded(pixels({{}, size}) + grain, parameters);
}

/// Of any size, sampling, quality, Huffman tables and restart interval.
std::string random_jpeg(Random& random, int max_side) {
  const auto below = [&](int limit) { return int(random.below(limit)); };
  const cv::Size size(40 + below(max_side - 40), 40 + below(max_side - 40));
  const std::vector<int> parameters{cv::IMWRITE_JPEG_SAMPLING_FACTOR, samplings.at(below(4)),
                                    cv::IMWRITE_JPEG_QUALITY,         100 - below(2) * below(30),
                                    cv::IMWRITE_JPEG_OPTIMIZE,        below(2),
                                    cv::IMWRITE_JPEG_RST_INTERVAL,    below(2) * below(20)};
  const int channels = below(4) == 0 ? 1 : 3;
  return jpeg_of(size, channels, 2 + below(channels == 1 ? 30 : 70), parameters);
}

std::string with_orientation(std::string jpeg, int orientation) {
  const std::string exif = "\xff\xe1\0\x22"s + "Exif\0\0MM\0*\0\0\0\x08\0\1\x01\x12\0\3\0\0\0\1\0"s;
  return jpeg.insert(2, exif + char(orientation) + std::string(6, 0));
}

/// The pixels of `image` that show `part`.
cv::Mat pixels_at(const Image& image, cv::Rect part) {
  return image.pixels({(part.tl() - image.covers.tl()) / image.reduction(), part.size() / image.reduction()});
}

template <class Action>
std::string outcome_of(Action action) try {
  return cat(action().covers);
} catch (const BadItem& bad) {
  return cat(bad.status(), ": ", bad.what());
}

TEST(RegionDecoder, GivesLibjpegsPixelsForAnyRegionAndScale) {
  Random random(1);
  for (int trial = 0; trial < 100; ++trial) {
    const std::string bytes = with_orientation(random_jpeg(random, 400), 1 + trial % 8);
    RegionDecoder decoder(bytes);
    DecodeOptions options{.at_least = 20};
    for (int part = 0; part < 6; ++part) {
      const Image ours = decoder.decode(options);
      const Image theirs = decode(bytes, options);
      ASSERT_TRUE(decoder.has_random_access()) << trial;
      ASSERT_EQ(ours.size, theirs.size);
      ASSERT_EQ(ours.reduction(), theirs.reduction());
      ASSERT_EQ(ours.covers & theirs.covers, theirs.covers);
      const cv::Mat same = pixels_at(ours, theirs.covers);
      EXPECT_LE(cv::norm(same, theirs.pixels, cv::NORM_INF), 7) << trial;
      EXPECT_LT(cv::norm(same, theirs.pixels, cv::NORM_L1) / double(same.total() * same.channels()), 1.5) << trial;
      const cv::Point corner(random.below(ours.size.width - 30), random.below(ours.size.height - 30));
      options = {.at_least = 8 << random.below(6), .region = {corner, cv::Size(30, 30) * int(1 + random.below(8))}};
    }
  }
}

TEST(RegionDecoder, WhereNoColourIsInterpolatedPixelsDifferOnlyByRounding) {
  for (const auto& [channels, sampling] : {std::pair{1, samplings[0]}, {3, samplings[0]}, {3, samplings[1]}}) {
    cv::Mat noise(222, 333, CV_8UC(channels));
    cv::RNG(1).fill(noise, cv::RNG::UNIFORM, 0, 256);
    const std::string bytes =
        encoded(noise, {cv::IMWRITE_JPEG_SAMPLING_FACTOR, sampling, cv::IMWRITE_JPEG_QUALITY, 85});
    RegionDecoder decoder(bytes);
    for (const int at_least : {40, 80, 160, sampling == samplings[0] ? 0 : 160}) {
      const DecodeOptions options{.at_least = at_least};
      EXPECT_LE(cv::norm(decoder.decode(options).pixels, decode(bytes, options).pixels, cv::NORM_INF), channels);
    }
    EXPECT_TRUE(decoder.has_random_access());
  }
}

TEST(RegionDecoder, TheWholeImageAtFullSizeHasExactlyLibjpegsPixels) {
  Random random(3);
  for (int trial = 0; trial < 20; ++trial) {
    const std::string bytes = random_jpeg(random, 400);
    RegionDecoder decoder(bytes);
    decoder.decode({.at_least = 20});
    ASSERT_TRUE(decoder.has_random_access());
    EXPECT_EQ(cv::norm(decoder.decode({}).pixels, decode(bytes).pixels), 0) << trial;
  }
}

TEST(Decode, LargeImagesReuseOnlyTheMemoryOfImagesThatAreGone) {
  const std::string dark = encoded(cv::Mat(900, 700, CV_8UC3, cv::Scalar::all(10)), {});
  const std::string light = encoded(cv::Mat(700, 900, CV_8UC3, cv::Scalar::all(240)), {});
  cv::Mat first = decode(dark).pixels;
  const cv::Mat second = decode(light).pixels;
  EXPECT_EQ(cv::mean(first)[0], 10);
  const void* freed = first.data;
  first.release();
  const cv::Mat third = decode(dark).pixels;
  EXPECT_EQ(third.data, freed);
  EXPECT_EQ(cv::mean(second)[0], 240);
}

TEST(RegionDecoder, LeavesOtherJpegsAndSmallOnesToLibjpeg) {
  const auto check = [](const std::vector<int>& parameters, int at_least) {
    const std::string bytes = jpeg_of({100, 80}, 3, 20, parameters);
    RegionDecoder decoder(bytes);
    EXPECT_EQ(cv::norm(decoder.decode({.at_least = at_least}).pixels, decode(bytes, {.at_least = at_least}).pixels), 0);
    EXPECT_FALSE(decoder.has_random_access());
  };
  check({cv::IMWRITE_JPEG_PROGRESSIVE, 1}, 20);
  check({cv::IMWRITE_JPEG_SAMPLING_FACTOR, cv::IMWRITE_JPEG_SAMPLING_FACTOR_411}, 20);
  check({}, 100);
}

TEST(RegionDecoder, DamageHasTheOutcomeThatItHasWithLibjpeg) {
  Random random(2);
  std::map<bool, int> indexed;
  for (int trial = 0; trial < 100; ++trial) {
    const std::string sound = random_jpeg(random, 100);
    for (int damage = 0; damage < 40; ++damage) {
      std::string bytes = sound;
      const std::size_t at = random.below(damage % 8 < 4 ? std::min<std::size_t>(700, bytes.size()) : bytes.size());
      if (damage % 4 == 0) bytes.resize(at);
      if (damage % 4 == 1) bytes.replace(at, 300, 300, 0);
      if (damage % 4 > 1) bytes[at] = char(random());
      const DecodeOptions options{.max_pixels = 1'000'000, .at_least = 10};
      RegionDecoder decoder(bytes);
      ASSERT_EQ(outcome_of([&] { return decoder.decode(options); }), outcome_of([&] { return decode(bytes, options); }))
          << trial << " " << damage;
      ++indexed[decoder.has_random_access()];
      if (decoder.has_random_access()) decoder.decode({.region = {10, 10, 50, 50}});
    }
  }
  EXPECT_GT(std::min(indexed[false], indexed[true]), 100);
}

}  // namespace
}  // namespace swaflow::test
