#pragma once

#include <optional>

#include <swaflow/datasets/tables/parquet.hpp>

namespace swaflow::detail {

/// The images in a Parquet file, row by row, as the members of an archive. They are named by their column, their row
/// from 0, and their own name if they have one: "image/12-anna.jpg" or "image/12".
///
/// An image column is a struct of `bytes` and `path`, as Hugging Face's, or plain bytes under a name such as `jpg`.
class ParquetImages {
 public:
  struct Place {
    std::string_view column;
    std::uint64_t row;
  };

  /// Throws as ParquetReader does.
  explicit ParquetImages(const std::string& path);

  /// Undoes the naming.
  static Place place_of(std::string_view member);

  /// Moves to the next image without reading it, and gives its name.
  std::optional<std::string> next();
  /// Appends its next bytes until `bytes` holds `limit` or the image ends. Throws BadItem if it is damaged or null.
  void read(std::string& bytes, std::uint64_t limit);

 private:
  struct Column {
    std::string name;
    std::size_t bytes;
    std::optional<std::size_t> path;
  };

  [[nodiscard]] std::string own_name(const Column& column, std::uint64_t row) const;

  std::unique_ptr<ParquetReader> table_;
  std::vector<Column> columns_;
  /// The images that `next` has given, and the bytes of the last that `read` has.
  std::uint64_t count_ = 0, offset_ = 0;
};

/// What Hugging Face's datasets library says of a column, in the file's metadata. Both are empty if it says nothing.
struct Feature {
  /// "Image", "Audio", "ClassLabel" and so on.
  std::string type;
  /// A ClassLabel's classes, by their numbers.
  std::vector<std::string> names;
};

Feature feature_of(const ParquetReader& table, const std::string& column);

}  // namespace swaflow::detail
