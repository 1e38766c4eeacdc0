#pragma once

#include <atomic>

#include <swaflow/nodes/sources/input_reader.hpp>

namespace swaflow {

struct Walk {
  using Input = void;
  using Output = ImageFile;

  std::vector<std::string> inputs{};
  std::filesystem::path list{};
  int max_megabytes = 512;
  std::optional<Part> part{};
  std::vector<std::string> exclude{};
  std::string divide = "auto";
  std::optional<int> read_ahead_megabytes{};
  double fps = 2;
  bool videos = true;

  static Schema<Walk> schema();
  [[nodiscard]] std::unique_ptr<Node> make() const;

  [[nodiscard]] WalkOptions walk_options() const {
    return {.list = list, .max_bytes = static_cast<std::uint64_t>(max_megabytes) << 20, .exclude_patterns = exclude};
  }
  /// Declares these fields, for this step or one that derives from it.
  template <class Step>
  static Schema<Step> with_inputs(Schema<Step> schema) {
    return schema.param("inputs", &Walk::inputs, "Files, folders, archives and shards.", {.adjustable = true})
        .param("list", &Walk::list, "A file with more of them, one a line. - is standard input.")
        .param("max_megabytes", &Walk::max_megabytes, "A larger file or member is too_large.", {.min = 1})
        .param("part", &Walk::part, "Give only this part of them, counted from 0.", {.adjustable = true})
        .param("exclude", &Walk::exclude, "Shell patterns for files and folders to leave out, as in *.png or 2020/raw.",
               {.adjustable = true})
        .param("divide", &Walk::divide,
               "What a part is given: single images, or whole archives. auto takes archives where there are many, "
               "and keeps the division of a job that has begun.",
               {.choices = {"auto", "images", "archives"}, .adjustable = true})
        .param("read_ahead_megabytes", &Walk::read_ahead_megabytes,
               "The memory for archives that are read side by side. By default 128 a thread, and at most an eighth of "
               "the memory.",
               {.min = 0, .adjustable = true})
        .param("fps", &Walk::fps, "The frames to take from each second of a video. 0 takes every frame.",
               {.min = 0, .max = 1000})
        .param("videos", &Walk::videos, "Read videos. False skips them.", {.adjustable = true});
  }
  /// How its part is chosen, where earlier work does not decide that.
  [[nodiscard]] Division division() const;
};

/// What a walk has found so far.
struct WalkProgress {
  /// How many inputs there are, once that is known.
  std::atomic<std::uint64_t> total = 0;
  /// `listing` may be read once this is true. A node such as take may stop the walk before.
  std::atomic<bool> ended = false;
  ListingDigest listing{};
};

/// Metadata, from a walk.
struct WalkInfo {
  std::vector<std::string> inputs;
  std::shared_ptr<const WalkProgress> progress;
  Division division = Division::images;
  /// Lists the inputs again, to say whether a video is among them. It does not look into a pipe or a large compressed
  /// archive.
  std::function<bool()> finds_video{};
};

/// Declared by a node that stores a part's Division with its output. Without one, nothing would notice parts that had
/// chosen differently, so a walk divides by image.
struct StoresDivision {
  /// The label file, unless it is to be overwritten.
  std::optional<fs::path> to_resume;
};

/// "Skipped: 3 .xmp, 1 bin."
std::string describe_skipped(const std::map<std::string, std::uint64_t>& counts);

struct Load {
  using Input = ImageFile;
  using Output = ImageFile;

  static Schema<Load> schema();
  [[nodiscard]] static std::unique_ptr<Node> make();
};

}  // namespace swaflow
