#pragma once

#include <array>
#include <memory_resource>
#include <ranges>

#include <swaflow/datasets/shards/shard.hpp>
#include <swaflow/datasets/video/frame_name.hpp>
#include <swaflow/review/photo_paths.hpp>

namespace swaflow::review {

/// A place in `FaceTable::faces`.
using FaceId = std::uint32_t;

inline constexpr int no_class = -1;
inline constexpr std::size_t most_classes = 1000;

/// A class, and a model's probability of it.
struct Guess {
  int label = no_class;
  float probability = 0;
};

/// A row of a label file or of a shard. There may be millions, so its texts are places in the table's lists.
struct Face {
  std::uint32_t photo = 0;
  /// Empty in the row of a photo that gave no face.
  cv::Rect2f box{};
  float score = 0;
  int number = 0;
  std::int16_t rotation = 0;
  /// 0 is "ok".
  std::uint16_t status = 0;
  /// 0 is no error.
  std::uint32_t error = 0;
  /// The model's in a label file, and the data's in a data set.
  int label = no_class;
  /// The model's probability of `label`.
  std::optional<float> confidence{};
  /// The model's likeliest classes, in order.
  std::array<Guess, 3> guesses{};
  /// For a face whose pixels are in shards, a place in `FaceTable::stores` and the row there.
  int store = -1;
  std::uint32_t row = 0;
  /// Near copies in several splits share a number, from 1.
  std::uint32_t copies = 0;
  /// Which of its video's faces, or -1.
  int track = -1;

  [[nodiscard]] bool is_stored() const { return store >= 0; }
  void set_guesses(std::span<const Guess> all);
};

/// A split of a data set, or one shard.
struct Store {
  /// Absolute.
  fs::path path;
  ShardSet shards;
};

/// The order of photos: by path, and a video's frames by time.
inline bool is_earlier_photo(std::string_view first, std::string_view second) {
  const auto may_be_frame = [](std::string_view name) {
    return !name.empty() && name.back() >= '0' && name.back() <= '9';
  };
  return may_be_frame(first) || may_be_frame(second) ? split_frame(first) < split_frame(second) : first < second;
}

/// The faces of a label file or a data set, without their pixels.
struct FaceTable {
  fs::path source{};
  bool is_data_set = false;
  std::vector<std::string> classes{};
  std::vector<std::string> statuses{"ok"};
  std::vector<std::string> errors{""};
  /// The paths as the label file spells them, with a frame's time. They are sorted and distinct after `group_by_photo`.
  std::vector<std::string_view> photos{};
  std::vector<Face> faces{};
  /// For each photo, and then for the end.
  std::vector<FaceId> first_faces{};
  PhotoPaths paths{};
  std::vector<Store> stores{};
  std::vector<std::string> warnings{};
  /// Holds the text of `photos`.
  std::unique_ptr<std::pmr::monotonic_buffer_resource> text = std::make_unique<std::pmr::monotonic_buffer_resource>();

  void add(std::string_view photo, Face face);
  /// Call it after the last `add`. Sorts the photos by path, and keeps the order of each one's faces.
  void group_by_photo();
  /// Finds the class in any of its spellings, or else adds it.
  int add_class(std::string_view name);
  int add_status(std::string_view name);

  [[nodiscard]] auto faces_of(std::uint32_t photo) const {
    return std::views::iota(first_faces[photo], first_faces[photo + 1]);
  }
  /// In order of time. Empty for a face without a track.
  [[nodiscard]] std::vector<FaceId> track_of(const Face& face) const;
  /// False for a face that only shards hold.
  [[nodiscard]] bool has_photo(const Face& face) const;
};

/// Reads what `swaflow label` wrote, also after a spreadsheet has saved it. `root` is where its paths start, if that is
/// not its folder, the current one or one above.
FaceTable read_label_file(const fs::path& path, const fs::path& root = {});

/// Reads a packed data set, or one of its splits.
FaceTable read_data_set(const fs::path& path);

/// The shard, split or data set at `path`. Empty if it is none of these.
std::vector<Store> open_stores(const fs::path& path, ShardSet::Unfinished unfinished);

}  // namespace swaflow::review
