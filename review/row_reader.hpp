#pragma once

#include <array>
#include <memory>
#include <optional>

#include <opencv2/core/types.hpp>

#include <swaflow/core/error.hpp>
#include <swaflow/core/files.hpp>
#include <swaflow/datasets/video/frame_name.hpp>

namespace swaflow::review {

/// Streams the rows of a label file or a corrections file: JSON Lines, or CSV as spreadsheets save it.
class RowReader {
 public:
  /// Nothing for a column that the file lacks, whose cells are all empty.
  using Column = std::optional<std::size_t>;

  /// Null unless the file has the columns path, label, x, y, width and height.
  static std::unique_ptr<RowReader> open(const fs::path& path);
  virtual ~RowReader() = default;

  [[nodiscard]] const std::vector<std::string>& header() const { return header_; }
  /// Whatever its letter case, spaces and underscores.
  [[nodiscard]] Column column(std::string_view name) const;

  virtual bool next() = 0;
  /// Valid until the next row.
  [[nodiscard]] std::string_view text(Column column) const { return column ? text_at(*column) : ""; }
  /// Nothing for an empty cell. An Error if it is not a number from `least` to `most`.
  [[nodiscard]] std::optional<float> number(Column column, float least, float most) const;
  /// The same for a cell in seconds.
  [[nodiscard]] std::optional<Milliseconds> time(Column column) const;
  /// Empty if its four cells are.
  [[nodiscard]] cv::Rect2f box() const;
  /// 0, 90, 180 or 270.
  [[nodiscard]] int rotation() const;
  /// "faces.csv:12: ...", to be thrown.
  [[nodiscard]] virtual Error error(const std::string& message) const = 0;

 protected:
  void set_header(std::vector<std::string> header);

 private:
  [[nodiscard]] virtual std::string_view text_at(std::size_t column) const = 0;
  [[nodiscard]] virtual std::optional<double> number_at(std::size_t column) const = 0;

  std::vector<std::string> header_;
  std::array<Column, 4> box_{};
  Column rotation_;
};

/// No box or face number is larger.
inline constexpr float largest_coordinate = 1e7;

}  // namespace swaflow::review
