#include <algorithm>
#include <optional>
#include <utility>

#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>
#include <arrow/memory_pool.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/column_reader.h>
#include <parquet/file_reader.h>

#include <swaflow/core/error.hpp>
#include <swaflow/datasets/parquet/module.hpp>

namespace swaflow::detail {
namespace {

using Type = ParquetColumn::Type;

constexpr std::int64_t read_buffer_size = 1 << 18;

class ArrowFile : public arrow::io::RandomAccessFile {
 public:
  ArrowFile(std::uint64_t size, ReadFunction read_at) : size_(std::int64_t(size)), read_at_(std::move(read_at)) {}

  /// A failure of storage, which Arrow would report as damage.
  void rethrow_fault() {
    if (fault_) std::rethrow_exception(std::exchange(fault_, {}));
  }

  arrow::Result<std::int64_t> Read(std::int64_t size, void* out) override try {
    const auto count = std::int64_t(read_at_(position_, {static_cast<char*>(out), std::size_t(size)}));
    position_ += count;
    return count;
  } catch (...) {
    fault_ = std::current_exception();
    return arrow::Status::IOError("cannot read");
  }
  arrow::Result<std::shared_ptr<arrow::Buffer>> Read(std::int64_t size) override {
    ARROW_ASSIGN_OR_RAISE(auto buffer, arrow::AllocateResizableBuffer(size, arrow::system_memory_pool()));
    ARROW_ASSIGN_OR_RAISE(const std::int64_t count, Read(size, buffer->mutable_data()));
    ARROW_RETURN_NOT_OK(buffer->Resize(count));
    return buffer;
  }
  arrow::Status Seek(std::int64_t position) override {
    position_ = position;
    return arrow::Status::OK();
  }
  [[nodiscard]] arrow::Result<std::int64_t> Tell() const override { return position_; }
  arrow::Result<std::int64_t> GetSize() override { return size_; }
  arrow::Status Close() override { return arrow::Status::OK(); }
  [[nodiscard]] bool closed() const override { return false; }

 private:
  std::int64_t size_, position_ = 0;
  ReadFunction read_at_;
  std::exception_ptr fault_;
};

Type type_of(const parquet::ColumnDescriptor& column) {
  const parquet::LogicalType& logical = *column.logical_type();
  if (column.max_repetition_level() > 0 || logical.is_decimal()) return Type::other;
  switch (column.physical_type()) {
    case parquet::Type::BOOLEAN:
    case parquet::Type::INT32:
    case parquet::Type::INT64: return Type::integer;
    case parquet::Type::FLOAT:
    case parquet::Type::DOUBLE: return Type::real;
    case parquet::Type::BYTE_ARRAY: return logical.is_none() ? Type::binary : Type::text;
    default: return Type::other;
  }
}

ParquetCell cell_of(std::integral auto value) { return std::int64_t{value}; }
ParquetCell cell_of(std::floating_point auto value) { return double{value}; }
ParquetCell cell_of(parquet::ByteArray value) { return std::string_view(value); }

template <class Reader>
ParquetCell read_as(parquet::ColumnReader& column, std::int64_t skipped) {
  auto& reader = static_cast<Reader&>(column);
  typename Reader::T value{};
  std::int16_t level = 0;
  std::int64_t values = 0;
  if (reader.Skip(skipped) != skipped || reader.ReadBatch(1, &level, nullptr, &value, &values) != 1)
    throw parquet::ParquetException("a column has too few values");
  return values == 1 ? cell_of(value) : ParquetCell();
}

/// The value after the next `skipped`.
ParquetCell read_cell(parquet::ColumnReader& column, std::int64_t skipped) {
  switch (column.type()) {
    case parquet::Type::BOOLEAN: return read_as<parquet::BoolReader>(column, skipped);
    case parquet::Type::INT32: return read_as<parquet::Int32Reader>(column, skipped);
    case parquet::Type::INT64: return read_as<parquet::Int64Reader>(column, skipped);
    case parquet::Type::FLOAT: return read_as<parquet::FloatReader>(column, skipped);
    case parquet::Type::DOUBLE: return read_as<parquet::DoubleReader>(column, skipped);
    default: return read_as<parquet::ByteArrayReader>(column, skipped);
  }
}

class ArrowReader : public ParquetReader {
 public:
  ArrowReader(std::uint64_t size, ReadFunction read_at) : file_(std::make_shared<ArrowFile>(size, std::move(read_at))) {
    try {
      read_footer();
    } catch (const parquet::ParquetException& error) {
      throw damage(error);
    }
  }

  [[nodiscard]] const std::vector<ParquetColumn>& columns() const override { return columns_; }
  [[nodiscard]] std::uint64_t rows() const override { return group_starts_.back(); }
  [[nodiscard]] std::string created_by() const override { return reader_->metadata()->created_by(); }
  [[nodiscard]] std::string metadata(const std::string& key) const override {
    const auto values = reader_->metadata()->key_value_metadata();
    return values ? values->Get(key).ValueOr("") : "";
  }

  ParquetCell cell(std::size_t column, std::uint64_t row) override {
    if (columns_.at(column).type == Type::other) return {};
    Cursor& cursor = cursors_[column];
    if (cursor.cell && row + 1 == cursor.next) return *cursor.cell;
    const bool is_ahead = row >= cursor.next && row < cursor.end;
    if (is_ahead && cursor.damage) throw BadItem(*cursor.damage);
    try {
      if (!is_ahead) start_group(cursor, column, row);
      cursor.cell = read_cell(*cursor.reader, std::int64_t(row - cursor.next));
    } catch (const parquet::ParquetException& error) {
      // The rest of the row group is out of reach. Trying again for each of its rows would take quadratic time.
      const std::uint64_t end = std::exchange(cursor, {}).end;
      cursor.damage = damage(error);
      cursor.next = row;
      cursor.end = end;
      throw BadItem(*cursor.damage);
    }
    cursor.next = row + 1;
    return *cursor.cell;
  }

 private:
  /// A place in one column of a row group.
  struct Cursor {
    std::shared_ptr<parquet::ColumnReader> reader{};
    /// Rows of the file.
    std::uint64_t next = 0, end = 0;
    /// Of the row before `next`.
    std::optional<ParquetCell> cell{};
    std::optional<BadItem> damage{};
  };

  void read_footer() {
    parquet::ReaderProperties properties(arrow::system_memory_pool());
    properties.enable_buffered_stream();
    properties.set_buffer_size(read_buffer_size);
    properties.set_page_checksum_verification(true);
    reader_ = parquet::ParquetFileReader::Open(file_, properties);
    const auto footer = reader_->metadata();
    for (int column = 0; column < footer->num_columns(); ++column) {
      const parquet::ColumnDescriptor& descriptor = *footer->schema()->Column(column);
      columns_.push_back({descriptor.path()->ToDotString(), type_of(descriptor)});
    }
    cursors_.resize(columns_.size());
    for (int group = 0; group < footer->num_row_groups(); ++group) {
      const std::int64_t rows = footer->RowGroup(group)->num_rows();
      if (rows < 0 || std::cmp_greater(group_starts_.back() + rows, footer->num_rows()))
        throw parquet::ParquetException("its counts of rows disagree");
      group_starts_.push_back(group_starts_.back() + rows);
    }
  }

  void start_group(Cursor& cursor, std::size_t column, std::uint64_t row) {
    const std::size_t group = std::ranges::upper_bound(group_starts_, row) - group_starts_.begin() - 1;
    cursor = {.next = group_starts_[group], .end = group_starts_.at(group + 1)};
    cursor.reader = reader_->RowGroup(int(group))->Column(int(column));
  }

  /// Throws instead if the cause is outside the file.
  [[nodiscard]] BadItem damage(const parquet::ParquetException& error) const {
    file_->rethrow_fault();
    const auto* failed = dynamic_cast<const parquet::ParquetStatusException*>(&error);
    if (failed && failed->status().IsOutOfMemory()) throw std::bad_alloc();
    const std::string_view message = error.what();
    return BadItem("unreadable", "The Parquet file is damaged (", message.substr(0, message.find('\n')), ").");
  }

  std::shared_ptr<ArrowFile> file_;
  std::unique_ptr<parquet::ParquetFileReader> reader_;
  std::vector<ParquetColumn> columns_;
  std::vector<Cursor> cursors_;
  /// The first row of each row group, and then the number of rows.
  std::vector<std::uint64_t> group_starts_{0};
};

}  // namespace

std::unique_ptr<ParquetReader> open_with_arrow(std::uint64_t size, ReadFunction read_at) {
  return std::make_unique<ArrowReader>(size, std::move(read_at));
}

}  // namespace swaflow::detail
