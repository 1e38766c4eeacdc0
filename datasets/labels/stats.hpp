#pragma once

#include <map>

#include <swaflow/datasets/labels/journal.hpp>
#include <swaflow/datasets/labels/rows.hpp>
#include <swaflow/datasets/labels/timelines.hpp>

namespace swaflow {

/// What the closing lines and the report say of a label file, in bounded memory. It is built from one small summary a
/// row, which the journal keeps, so a resumed run reports on all of its rows.
class LabelStats {
 public:
  explicit LabelStats(const std::vector<std::string>& classes);

  /// A thumbnail or a path goes into the summary only if the report would now show it.
  [[nodiscard]] Json summarize(const LabelRow& row) const;
  void add_row(const Json& summary);
  /// The summaries of the rows of one image, or of one clip of a video.
  void add_image(const Json& summaries);
  /// The same, once `add_row` has had them.
  void count_image(const Json& summaries);

  /// A video counts as one.
  [[nodiscard]] std::uint64_t images() const { return images_ + timelines_.videos(); }
  [[nodiscard]] const std::map<std::string, std::uint64_t>& statuses() const { return statuses_; }
  /// An Error unless some image could be read, whether or not it showed a face.
  void require_readable() const;
  /// "3 faces labelled in 4 images. Without a face: 1."
  [[nodiscard]] std::string describe_faces() const;
  /// How many files failed, and a line for each of the first few. Empty if none did.
  [[nodiscard]] std::string describe_failures() const;
  /// For report/pages/label.html.
  [[nodiscard]] Json page() const;

  static const std::string& status_in(const Json& summary);

  /// The report shows the photos with the lowest keys, so it needs none whose key is over the limit.
  static std::uint32_t photo_key(const std::string& name);
  [[nodiscard]] std::uint32_t photo_key_limit() const;

 private:
  /// The summaries with the lowest ranks.
  struct TopK {
    std::size_t most;
    std::multimap<double, Json> rows{};

    [[nodiscard]] bool admits(double rank) const { return rows.size() < most || rank < rows.rbegin()->first; }
    void offer(double rank, const Json& summary);
    [[nodiscard]] Json list() const;
  };
  struct Class {
    std::string name;
    TopK gallery;
    std::uint64_t count = 0;
  };

  [[nodiscard]] Json summarize_as_image(const LabelRow& row, bool is_frame) const;
  void add_frame_row(const Json& summary);
  /// Null unless the report would now show the row's photo.
  [[nodiscard]] Json box_in_photo(const LabelRow& row) const;
  void add_box(const Json& summary);
  [[nodiscard]] std::uint64_t count_of(const char* status) const;
  [[nodiscard]] std::uint64_t failures() const;
  /// "4 images and 1 video"
  [[nodiscard]] std::string describe_inputs() const;

  std::uint64_t images_ = 0;
  Timelines timelines_;
  /// Rows of videos: those of frames without a face, and the failures after a video's first.
  std::uint64_t faceless_frames_ = 0, repeated_failures_ = 0;
  /// Some faces were labelled by a run that kept no thumbnails.
  bool lacks_pictures_ = false;
  std::vector<Class> classes_;
  std::map<std::string, std::uint64_t> statuses_;
  TopK least_certain_, failed_, faceless_;
  /// By their keys, each with its boxes.
  std::map<std::uint32_t, Json> photos_;
};

Error no_images_found();

/// How a run or a merge has ended.
struct LabelResult {
  LabelStats stats;
  /// As in NAME.json.
  Json record{};
  /// Empty if the rows are in no file.
  fs::path out{};
  std::vector<std::string> warnings{};

  /// For report/pages/label.html.
  [[nodiscard]] Json page() const;
};

}  // namespace swaflow
