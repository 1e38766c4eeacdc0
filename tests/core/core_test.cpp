#include <fcntl.h>
#include <sys/resource.h>

#include <csignal>
#include <numeric>

#include <swaflow/core/random.hpp>
#include <swaflow/core/schema.hpp>
#include <swaflow/tests/support.hpp>

namespace swaflow::test {
namespace {

using testing::HasSubstr;

struct Options {
  double chance = 0.5;
  std::array<double, 2> area{0.1, 0.2};
  std::optional<int> limit{};
  std::string mode = "fast";
  fs::path out{};
};

Schema<Options> schema() {
  return Schema<Options>("erase", "Erases.")
      .param("chance", &Options::chance, "How often.", {.min = 0, .max = 1})
      .param("area", &Options::area, "How much.", {.min = 0, .ascending = true})
      .param("limit", &Options::limit, "How many.")
      .param("mode", &Options::mode, "How.", {.choices = {"fast", "slow"}})
      .param("out", &Options::out, "Where.", {.required = true});
}

std::string refusal(const std::string& key, Setting setting) {
  setting.where = "a.yaml:3";
  return message_of<UsageError>([&] { return schema().parse({{"out", {{"x"}}}, {key, setting}}); });
}

TEST(Schema, ReadsWhatItPrints) {
  const Options given{.chance = 0.1 + 0.2, .area = {0.25, 1e3}, .limit = -4, .mode = "slow", .out = "a b"};
  const Options read = schema().parse(schema().print(given));
  EXPECT_EQ(std::tie(read.chance, read.area, read.limit, read.mode, read.out),
            std::tie(given.chance, given.area, given.limit, given.mode, given.out));
}

TEST(Schema, ErrorsNameThePlaceTheValueAndTheRule) {
  EXPECT_EQ(refusal("chance", {{"1.5"}}), "a.yaml:3: erase: 'chance' cannot be 1.5. Expected: number, from 0 to 1.");
  EXPECT_EQ(refusal("chanse", {{"1"}}), "a.yaml:3: erase has no parameter 'chanse'. Did you mean 'chance'?");
  EXPECT_THAT(refusal("chance", {{"0,5"}}), HasSubstr("cannot be 0,5"));
  EXPECT_THAT(refusal("chance", {{"nan"}}), HasSubstr("cannot be nan"));
  EXPECT_THAT(refusal("limit", {{"2.5"}}), HasSubstr("whole number"));
  EXPECT_THAT(refusal("area", {{"2", "1"}, true}), HasSubstr("the lower first"));
  EXPECT_THAT(refusal("mode", {{"quick"}}), HasSubstr("one of fast, slow"));
  EXPECT_EQ(message_of([] { return schema().parse({}, "a.yaml:1"); }), "a.yaml:1: erase needs 'out': Where.");
}

TEST(Random, IsAFunctionOfItsKeys) {
  EXPECT_EQ(Random(1, 2, 3)(), Random(1, 2, 3)());
  EXPECT_NE(Random(1, 2, 3)(), Random(1, 3, 2)());
  // Stored runs continue on these numbers, so they may never change.
  EXPECT_EQ(scramble(0), 0xe220a8397b1dcdafU);
}

TEST(Random, HasTheRightMomentsAcrossKeys) {
  const int count = 40000;
  double uniform = 0;
  double squares = 0;
  for (int i = 0; i < count; ++i) {
    uniform += Random(7, i).uniform(2, 4);
    squares += std::pow(Random(8, i).normal(), 2);
  }
  EXPECT_NEAR(uniform / count, 3, 0.02);
  EXPECT_NEAR(squares / count, 1, 0.03);
}

TEST(AtomicFile, KeepsTheOldFileWhenTheDiskIsFull) {
  const TempDir dir;
  write_file(dir / "a/file", "good");
  rlimit usual{};
  ::getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit tight{100, usual.rlim_max};
  ASSERT_NE(std::signal(SIGXFSZ, SIG_IGN), SIG_ERR);
  ::setrlimit(RLIMIT_FSIZE, &tight);
  const auto message = message_of([&] { write_file(dir / "a/file", std::string(1000, 'x')); });
  ::setrlimit(RLIMIT_FSIZE, &usual);
  EXPECT_THAT(message, HasSubstr("Make room"));
  EXPECT_EQ(read_file(dir / "a/file"), "good");
  EXPECT_EQ(std::distance(fs::directory_iterator(dir / "a"), {}), 1);
}

TEST(AtomicFile, HasOneWriterAtATime) {
  const TempDir dir;
  AtomicFile first(dir / "file");
  first.file().write("first");
  EXPECT_THAT(message_of([&] { write_file(dir / "file", "second"); }), HasSubstr("another run"));
  first.commit();
  EXPECT_EQ(read_file(dir / "file"), "first");
}

}  // namespace
}  // namespace swaflow::test
