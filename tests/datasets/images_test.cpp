#include <sys/stat.h>

#include <opencv2/core/utils/logger.hpp>
#include <opencv2/imgcodecs.hpp>
#include <opencv2/imgproc.hpp>

#include <swaflow/core/random.hpp>
#include <swaflow/datasets/codecs/decode.hpp>
#include <swaflow/datasets/storage/storage.hpp>
#include <swaflow/datasets/storage/walker.hpp>
#include <swaflow/tests/support.hpp>

namespace swaflow::test {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

std::string encoded(const char* extension, cv::Size size, const std::vector<int>& parameters = {}) {
  cv::Mat pixels(9, 9, CV_8UC3);
  cv::RNG(1).fill(pixels, cv::RNG::UNIFORM, 0, 256);
  cv::resize(pixels, pixels, size);
  std::vector<std::uint8_t> bytes;
  cv::imencode(extension, pixels, bytes, parameters);
  return {bytes.begin(), bytes.end()};
}

std::string with_orientation(std::string jpeg, int orientation) {
  return jpeg.insert(2,
                     "\xff\xe1\0\x22"
                     "Exif\0\0MM\0*\0\0\0\x08\0\1\x01\x12\0\3\0\0\0\1\0"s +
                         char(orientation) + std::string(6, 0));
}

template <class Action>
std::string status_of(Action action) {
  try {
    action();
    return "ok";
  } catch (const BadItem& bad) {
    return bad.status();
  }
}

TEST(Decode, ARegionAtAScaleShowsWhatItSaysItCovers) {
  Random random(2);
  for (int trial = 0; trial < 64; ++trial) {
    const auto bytes =
        with_orientation(encoded(".jpg", {403, 301}, {cv::IMWRITE_JPEG_PROGRESSIVE, trial / 8 % 2}), 1 + trial % 8);
    const Image whole = decode(bytes);
    const cv::Rect region(random.below(300) - 40, random.below(300) - 40, 120 + random.below(99),
                          120 + random.below(99));
    const Image part = decode(bytes, {.at_least = 10 << random.below(5), .region = region});
    const cv::Rect asked = region & cv::Rect({}, whole.size);
    ASSERT_EQ(part.size, whole.size);
    ASSERT_EQ(part.covers & asked, asked);
    ASSERT_LT(part.covers.area(), whole.size.area());
    cv::Mat expected;
    cv::copyMakeBorder(whole.pixels, expected, 8, 8, 8, 8, cv::BORDER_REPLICATE);
    cv::resize(expected(part.covers + cv::Point(8, 8)), expected, part.pixels.size(), 0, 0, cv::INTER_AREA);
    EXPECT_LT(cv::norm(expected, part.pixels, cv::NORM_L1) / double(3 * expected.total()), 1.5) << trial;
  }
}

TEST(Decode, AvifHasTrueColours) {
  if (!cv::haveImageWriter(".avif")) GTEST_SKIP() << "this OpenCV cannot make the file";
  const auto avif = encoded(".avif", {96, 64}, {cv::IMWRITE_AVIF_QUALITY, 100});
  if (status_of([&] { read_header(avif); }) == "unsupported") GTEST_SKIP() << "built without SWAFLOW_HEIF";
  EXPECT_LT(cv::norm(decode(avif).pixels, decode(encoded(".png", {96, 64})).pixels, cv::NORM_L1) / (96 * 64 * 3), 5);
}

TEST(Decode, ScalesOnlyAsFarAsAsked) {
  const auto bytes = encoded(".jpg", {800, 400});
  for (const auto& [at_least, width] : std::map<int, int>{{0, 800}, {10, 100}, {200, 200}, {201, 400}, {900, 800}}) {
    const Image image = decode(bytes, {.at_least = at_least});
    EXPECT_EQ(image.pixels.cols, width);
    EXPECT_EQ(image.reduction(), 800 / width);
    EXPECT_GE(read_header(bytes, {.at_least = at_least}).memory, 3 * image.pixels.total());
  }
}

TEST(Decode, AJpegCutAnywhereIsTruncated) {
  for (const int option : {cv::IMWRITE_JPEG_OPTIMIZE, cv::IMWRITE_JPEG_PROGRESSIVE, cv::IMWRITE_JPEG_RST_INTERVAL}) {
    const auto bytes = encoded(".jpg", {40, 40}, {option, 1});
    for (std::size_t size = 3; size < bytes.size() - 3; ++size) {
      ASSERT_EQ(status_of([&] { decode(bytes.substr(0, size)); }), "truncated") << size << " of " << bytes.size();
    }
    EXPECT_EQ(status_of([&] { decode(bytes.substr(0, bytes.size() - 2)); }), "ok");
    EXPECT_EQ(status_of([&] { decode(bytes + "a motion photo's video"); }), "ok");
  }
}

TEST(Decode, DamageIsABadItemAndPrintsNothing) {
  // OpenCV's log belongs to the process, so the caller turns it off, as `tune_process` does.
  cv::utils::logging::setLogLevel(cv::utils::logging::LOG_LEVEL_SILENT);
  Random random(3);
  testing::internal::CaptureStderr();
  for (const char* extension : {".jpg", ".png", ".tif", ".webp", ".jp2", ".bmp", ".gif", ".ppm"}) {
    const auto sound = encoded(extension, {40, 33});
    EXPECT_EQ(status_of([&] { decode(sound, {.max_pixels = 40 * 33}); }), "ok") << extension;
    EXPECT_EQ(status_of([&] { read_header(sound, {.max_pixels = 40 * 33 - 1}); }), "too_large") << extension;
    EXPECT_NE(status_of([&] { decode(sound.substr(0, sound.size() / 2)); }), "ok") << extension;
    for (int trial = 0; trial < 150; ++trial) {
      auto bytes = sound.substr(0, trial < 40 ? trial : sound.size());
      if (trial >= 40) bytes[random.below(trial % 2 == 0 ? 60 : bytes.size())] = char(random());
      EXPECT_NO_THROW(status_of([&] { decode(bytes, {.max_pixels = 1'000'000}); })) << extension;
    }
  }
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
}

/// "name status" for each entry, below the folder.
std::vector<std::string> outcomes(Walker& walker, const TempDir& dir) {
  std::vector<std::string> lines;
  while (auto entry = walker.next()) {
    std::string status = entry->is_video ? "video" : "shard";
    if (!entry->is_video && entry->kind != Walker::Entry::Kind::shard) {
      status = status_of([&] { read_entry(*entry, 5000); });
    }
    lines.push_back(cat(entry->name.substr(dir.path().native().size() + 1), " ", status));
  }
  return lines;
}

TEST(Walker, AccountsForEverythingInAFolder) {
  const TempDir dir;
  const auto photo = encoded(".png", {4, 4});
  for (const char* name : {"b.JPG", "B.png", "a/no extension", "é\n\xff.jpg", "._b.JPG", "__MACOSX/x.jpg", "b.xmp",
                           "clip.MOV", "crops/1.jpg", "faces.h5", "huge.jpg"}) {
    write_file(dir / name, photo);
  }
  write_file(dir / "notes.rst", "text");
  fs::resize_file(dir / "huge.jpg", 5001);
  fs::create_symlink("..", dir / "a/up");
  fs::create_symlink("nowhere", dir / "dangling.jpg");
  ASSERT_EQ(::mkfifo((dir / "pipe").c_str(), 0600), 0);
  ASSERT_EQ(::mkfifo((dir / "pipe.jpg").c_str(), 0600), 0);
  Walker walker({dir.path()}, {.exclude = {dir / "a/../crops/"}});
  EXPECT_THAT(outcomes(walker, dir),
              ElementsAre("B.png ok", "a/no extension ok", "a/up unreadable", "b.JPG ok", "clip.MOV video",
                          "dangling.jpg unreadable", "faces.h5 shard", "huge.jpg too_large", "pipe unreadable",
                          "pipe.jpg unreadable", "é\n\xff.jpg ok"));
  EXPECT_THAT(walker.skipped(), ElementsAre(Pair(".rst", 1), Pair(".xmp", 1), Pair("system", 2)));
}

TEST(Walker, TakesAListAndSkipsWhatIsDone) {
  const TempDir dir;
  for (const char* name : {"a.jpg", "b.jpg", "c.jpg"}) write_file(dir / name, "x");
  write_file(dir / "list", cat(dir / "b.jpg", "\r\n\n", dir / "gone.jpg", "\n", dir / "a.jpg"));
  Walker walker({dir / "c.jpg"},
                {.list = dir / "list", .skip = [](const std::string& name) { return name.ends_with("b.jpg"); }});
  EXPECT_THAT(outcomes(walker, dir), ElementsAre("c.jpg ok", "gone.jpg unreadable", "a.jpg ok"));
  EXPECT_THAT(message_of([&] { return Walker({dir / "gone"}); }), HasSubstr("gone: No such file"));
}

TEST(Walker, SkipsBinsSnapshotsAndThumbnailsUnlessTheyAreNamed) {
  const TempDir dir;
  for (const char* name : {"a.jpg", "#recycle/b.jpg", "$RECYCLE.BIN/c.jpg", ".trashed-17-d.jpg",
                           "Google Photos/Trash/e.jpg", "trash/f.jpg", ".zfs/snapshot/a.jpg", "~snapshot/a.jpg",
                           "x Previews.lrdata/a.jpg", "P.photoslibrary/originals/g.jpg",
                           "P.photoslibrary/resources/g.jpg", "resources/h.jpg", ".lock", ".swaflow-outputs"}) {
    write_file(dir / name, "x");
  }
  Walker walker({dir.path(), dir / "#recycle", dir / ".trashed-17-d.jpg"});
  EXPECT_THAT(outcomes(walker, dir), ElementsAre("P.photoslibrary/originals/g.jpg ok", "a.jpg ok", "resources/h.jpg ok",
                                                 "trash/f.jpg ok", "#recycle/b.jpg ok", ".trashed-17-d.jpg ok"));
  EXPECT_THAT(walker.skipped(), ElementsAre(Pair("bin", 4), Pair("snapshot", 2), Pair("thumbnail", 2)));
}

TEST(Walker, LeavesOutWhatAPatternMatches) {
  const TempDir dir;
  for (const char* name :
       {"a.jpg", "a.png", "x/private/b.jpg", "privateer/c.jpg", "2020/raw/d.jpg", "raw/e.jpg", "[1]/f.jpg"}) {
    write_file(dir / name, "x");
  }
  Walker walker({dir / "x/private/b.jpg", dir.path()}, {.exclude_patterns = {"*.png", "private/", "2020/r*", "[1]"}});
  EXPECT_THAT(outcomes(walker, dir), ElementsAre("a.jpg ok", "privateer/c.jpg ok", "raw/e.jpg ok"));
  EXPECT_THAT(walker.skipped(), ElementsAre(Pair("excluded", 5)));
}

TEST(Walker, GivesAPathThatIsNamedTwiceOnce) {
  const TempDir dir;
  for (const char* name : {"in/a.jpg", "in/b.jpg", "in/sub/c.jpg"}) write_file(dir / name, "x");
  fs::create_symlink("in", dir / "link");
  Walker walker(
      {dir / "in/b.jpg", dir / "in/sub", dir / "./in/", dir / "in/sub/../a.jpg", dir / "link", dir / "in//b.jpg"});
  EXPECT_THAT(outcomes(walker, dir), ElementsAre("in/b.jpg ok", "in/sub/c.jpg ok", "./in/a.jpg ok"));
  EXPECT_THAT(walker.skipped(), ElementsAre(Pair("repeated", 5)));
}

TEST(Walker, ReadsAListInUtf16) {
  const TempDir dir;
  write_file(dir / "é.jpg", "x");
  std::string list = "\xff\xfe";
  for (const char letter : cat(dir / "\xe9.jpg", "\r\n", dir / "gone.jpg", "\r\n")) list += {letter, 0};
  write_file(dir / "list", list);
  Walker walker({}, {.list = dir / "list"});
  EXPECT_THAT(outcomes(walker, dir), ElementsAre("é.jpg ok", "gone.jpg unreadable"));
}

TEST(Walker, ASourceThatGoesAwayIsAnErrorHoweverItWasNamed) {
  for (const std::string naming : {"folders", "files", "list"}) {
    for (const bool leaves_mount_point : {false, true}) {
      const TempDir dir;
      const std::vector<std::string> files{dir / "first/a.jpg", dir / "second/sub/b.jpg"};
      for (const std::string& file : files) write_file(file, "x");
      write_file(dir / "list", join(files, "\n"));
      const std::vector<std::string> folders{dir / "first", dir / "second"};
      Walker walker =
          naming == "list" ? Walker({}, {.list = dir / "list"}) : Walker(naming == "files" ? files : folders);
      auto first = walker.next().value();
      read_entry(first);
      fs::rename(dir / "second", dir / "elsewhere");
      if (leaves_mount_point) fs::create_directory(dir / "second");
      EXPECT_THAT(message_of([&] { return outcomes(walker, dir); }), testing::ContainsRegex("second(/sub)? went away"))
          << naming;
    }
  }
}

TEST(Walker, OneMissingFileIsATransientFailureAndAnEmptyOneIsNot) {
  const TempDir dir;
  write_file(dir / "a.jpg", "");
  write_file(dir / "list", cat(dir / "never/there.jpg", "\n", dir / "b.jpg"));
  Walker walker({}, {.list = dir / "list"});
  for (int line = 0; line < 2; ++line) {
    auto entry = walker.next().value();
    EXPECT_TRUE(is_transient_failure("unreadable", message_of([&] { return read_entry(entry); })));
  }
  EXPECT_FALSE(is_transient_failure("unreadable", message_of([&] { return decode(read_image_file(dir / "a.jpg")); })));
}

TEST(Walker, FailingStorageIsAnErrorAndNotABadFile) {
  const TempDir dir;
  write_file(dir / "drive/a.jpg", "x");
  Walker walker({dir / "drive"});
  auto entry = walker.next().value();
  stat_entry(entry);
  EXPECT_EQ(entry.size, 1);
  fs::remove_all(dir / "drive");
  EXPECT_THAT(message_of([&] { return status_of([&] { read_entry(entry); }); }), HasSubstr("went away"));
  // Reading this process's own unmapped first page gives EIO.
  EXPECT_THAT(message_of([] { return status_of([] { read_image_file("/proc/self/mem"); }); }),
              HasSubstr("Input/output error"));
}

}  // namespace
}  // namespace swaflow::test
