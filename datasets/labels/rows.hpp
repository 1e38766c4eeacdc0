#pragma once

#include <functional>
#include <optional>

#include <swaflow/datasets/record.hpp>

namespace swaflow {

/// Tells a spreadsheet that a CSV file is UTF-8.
inline constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";

/// One face, or one image that gave none.
struct LabelRow {
  Record record{};
  /// In the order of the file's classes. Empty unless the status is ok.
  std::vector<float> probabilities{};
  std::vector<float> embedding{};
  /// Where the face was saved.
  std::string crop_file{};
  /// Gives the face as a data URI, if the report needs it. Without it, the report has no thumbnails.
  std::function<std::string()> thumbnail{};
  /// The same for its whole photo, whose size is `photo_size`.
  std::function<std::string()> photo{};
  cv::Size photo_size{};
  /// Which of its video's faces, from 0.
  std::optional<int> track{};

  /// The likeliest class.
  [[nodiscard]] std::size_t label() const;
};

/// The text of a label file.
struct RowFormat {
  bool json = false;
  std::vector<std::string> classes{};
  bool crops = false;
  bool embeddings = false;
  /// Adds the columns time and track. Without them, a frame's time stays in its path.
  bool video = false;

  /// Empty for JSON.
  [[nodiscard]] std::string header() const;
  /// With its line end.
  [[nodiscard]] std::string line(const LabelRow& row) const;
  /// Whether one of these lines has the status, for a reason outside the image.
  [[nodiscard]] bool has_transient_failure(std::string_view lines, const std::string& status) const;
};

/// An image without a face, or with one that is too small, is no failure.
bool is_failure(std::string_view status);
bool is_ascii(std::string_view text);

}  // namespace swaflow
