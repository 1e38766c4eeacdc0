#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include <swaflow/core/files.hpp>

namespace swaflow {

struct ParquetColumn {
  /// `floats` is a list in each cell, and is only written. Any list is read as `other`.
  enum class Type { integer, real, text, binary, floats, other };

  /// A struct's field is a column too: "image.bytes".
  std::string name;
  Type type;
};

/// Null, or a value of its column's type.
using ParquetCell = std::variant<std::monostate, std::int64_t, double, std::string_view, std::span<const float>>;

/// Reads a Parquet file through its Storage, holding one page of each column that is used. For one thread at a time.
///
///     const auto table = ParquetReader::open("data/train.parquet");
///     for (std::uint64_t row = 0; row < table->rows(); ++row) use(table->text(column, row));
class ParquetReader {
 public:
  /// Throws BadItem if the file is cut short, damaged or not Parquet, and Error if storage fails.
  static std::unique_ptr<ParquetReader> open(const std::string& path);
  virtual ~ParquetReader() = default;

  [[nodiscard]] virtual const std::vector<ParquetColumn>& columns() const = 0;
  [[nodiscard]] virtual std::uint64_t rows() const = 0;
  /// The program that wrote it.
  [[nodiscard]] virtual std::string created_by() const = 0;
  /// Empty for a key that the file lacks.
  [[nodiscard]] virtual std::string metadata(const std::string& key) const = 0;
  /// Valid until the column is read again. Going back reads the row group again from its start. Throws as `open` does.
  virtual ParquetCell cell(std::size_t column, std::uint64_t row) = 0;

  /// As in a CSV file: empty for null and NaN.
  std::string text(std::size_t column, std::uint64_t row);
};

/// Writes a Parquet file, holding one row group. Each failure is an Error.
class ParquetWriter {
 public:
  static std::unique_ptr<ParquetWriter> create(const fs::path& path, const std::vector<ParquetColumn>& columns,
                                               const std::string& created_by);
  virtual ~ParquetWriter() = default;

  virtual void add_row(std::span<const ParquetCell> cells) = 0;
  virtual void finish() = 0;
};

/// By its name.
bool is_parquet(const fs::path& path);
/// Throws BadItem if this build lacks Parquet.
void require_parquet_support();
/// The columns of numbers and text, with a header. Each failure is an Error that names the file.
std::string parquet_as_csv(const std::string& path);

}  // namespace swaflow
