#include <archive.h>
#include <archive_entry.h>

#include <atomic>
#include <format>
#include <latch>

#include <swaflow/core/random.hpp>
#include <swaflow/datasets/division.hpp>
#include <swaflow/tests/support.hpp>

namespace swaflow::test {
namespace {

/// A tar.gz of `count` images that compress to almost nothing, and a side-car file.
void write_tar(const fs::path& path, int count, std::size_t bytes) {
  archive* writer = archive_write_new();
  archive_write_add_filter_gzip(writer);
  archive_write_set_format_ustar(writer);
  archive_write_open_filename(writer, path.c_str());
  for (int number = 0; number <= count; ++number) {
    const std::string name = cat(number, number < count ? ".jpg" : ".json");
    const std::string content(bytes, static_cast<char>(number));
    archive_entry* entry = archive_entry_new();
    archive_entry_set_pathname(entry, name.c_str());
    archive_entry_set_filetype(entry, AE_IFREG);
    archive_entry_set_size(entry, std::ssize(content));
    archive_write_header(writer, entry);
    archive_write_data(writer, content.data(), content.size());
    archive_entry_free(entry);
  }
  archive_write_free(writer);
}

/// All that a walk gives and counts.
std::vector<std::string> walk(const fs::path& folder, ArchiveReadAhead read_ahead) {
  Walker walker({folder}, {.read_ahead = read_ahead});
  std::vector<std::string> lines;
  while (const auto entry = walker.next()) lines.push_back(cat(entry->name, entry->status, key_of(entry->bytes)));
  for (const auto& [kind, count] : walker.skipped()) lines.push_back(cat(count, kind));
  return lines;
}

TEST(ReadAhead, ChangesNothingThatAWalkGives) {
  const TempDir dir;
  Random random(7);
  for (int number = 0; number < 30; ++number) {
    const fs::path stem = dir / cat(random.below(3)) / cat(number);
    write_file(cat(stem, ".jpg"), "photo");
    const fs::path tar = cat(stem, ".tgz");
    write_tar(tar, static_cast<int>(random.below(8)), random.below(20'000));
    if (number % 7 == 0) fs::resize_file(tar, fs::file_size(tar) / 2);
    if (number % 11 == 0) write_file(cat(stem, ".zip"), "no archive");
  }
  const std::vector<std::string> expected = walk(dir.path(), {});
  EXPECT_GT(expected.size(), 100);
  for (const int archives : {1, 5}) {
    for (const std::uint64_t bytes : {0, 300, 30'000, 2 << 20, 64 << 20}) {
      EXPECT_EQ(walk(dir.path(), {archives, bytes}), expected) << archives << " archives in " << bytes << " bytes";
    }
  }
}

TEST(ReadAhead, ReadsArchivesSideBySide) {
  constexpr int archives = 5;
  const TempDir dir;
  for (int number = 0; number < archives; ++number) write_tar(dir / cat(number, ".tgz"), 1, 10);
  std::latch together(archives);
  const auto wait_for_all = [&](const WalkEntry&) {
    together.arrive_and_wait();
    return true;
  };
  Walker walker({dir.path()}, {.wants_member = wait_for_all, .read_ahead = {archives - 1, 64 << 20}});
  for (int number = 0; number < archives; ++number) EXPECT_EQ(walker.next()->name, dir / cat(number, ".tgz/0.jpg"));
}

TEST(ReadAhead, KeepsToItsMemoryHoweverMuchArchivesExpand) {
  constexpr std::uint64_t member_bytes = 400'000, limit = 2 << 20;
  const TempDir dir;
  for (int number = 0; number < 6; ++number) write_tar(dir / cat(number, ".tgz"), 10, member_bytes);
  std::atomic<std::uint64_t> read = 0;
  const auto count = [&](const WalkEntry&) { return ++read > 0; };
  Walker walker({dir.path()}, {.wants_member = count, .read_ahead = {5, limit}});
  std::uint64_t given = 0, most_held = 0;
  while (walker.next()) most_held = std::max(most_held, (read - ++given) * member_bytes);
  EXPECT_EQ(given, 60);
  EXPECT_GT(most_held, 0);
  EXPECT_LE(most_held, limit);
}

/// How many of 1,000 archives each of 8 parts owns.
std::vector<int> portions(const std::function<std::string(int)>& name_of) {
  std::vector<int> counts(8);
  for (int number = 0; number < 1000; ++number) {
    int owners = 0;
    for (int index = 0; index < 8; ++index) {
      if (!owns_archive({index, 8}, name_of(number))) continue;
      ++counts[index];
      ++owners;
    }
    EXPECT_EQ(owners, 1);
  }
  return counts;
}

TEST(Division, NumberedArchivesGoToThePartsInTurnAndOthersAtRandom) {
  using testing::AllOf, testing::Each, testing::Gt, testing::Lt;
  EXPECT_THAT(portions([](int n) { return cat("2020/", n, ".tar"); }), Each(125));
  EXPECT_THAT(portions([](int n) { return std::format("train-{:05}-of-01000.tar.bz2", n); }), Each(125));
  EXPECT_THAT(portions([](int n) { return cat("from-", 1000 * n, ".tar"); }), Each(AllOf(Gt(90), Lt(160))));
  EXPECT_THAT(portions([](int n) { return cat(n, "/photos.zip"); }), Each(AllOf(Gt(90), Lt(160))));
  EXPECT_THAT(portions([](int n) { return cat(n, std::string(30, '9'), ".zip"); }), Each(AllOf(Gt(90), Lt(160))));
}

TEST(Division, IsByArchiveOnlyWhereThatLoadsThePartsEqually) {
  const TempDir dir;
  write_file(dir / "a.jpg", "photo");
  EXPECT_EQ(choose_division({dir.path()}, {}, 2), Division::images);
  for (int number = 0; number < 10; ++number) write_file(dir / cat(number, ".tar"), std::string(100, 0));
  EXPECT_EQ(choose_division({dir.path()}, {}, 5), Division::archives);
  EXPECT_EQ(choose_division({dir.path()}, {}, 6), Division::images);
  write_file(dir / "large.tar", std::string(1000, 0));
  EXPECT_EQ(choose_division({dir.path()}, {}, 2), Division::images);
}

}  // namespace
}  // namespace swaflow::test
