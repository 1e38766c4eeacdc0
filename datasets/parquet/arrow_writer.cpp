#include <deque>

#include <arrow/io/file.h>
#include <arrow/memory_pool.h>
#include <parquet/column_writer.h>
#include <parquet/file_writer.h>

#include <swaflow/core/error.hpp>
#include <swaflow/datasets/parquet/module.hpp>

namespace swaflow::detail {
namespace {

using Type = ParquetColumn::Type;
using parquet::LogicalType;
using parquet::Repetition;
using parquet::schema::GroupNode;
using parquet::schema::NodePtr;
using parquet::schema::PrimitiveNode;

/// A row group ends once it holds this many values.
constexpr std::size_t row_group_values = 1 << 21;
/// The definition levels of a null, of a value, and of an element of a list.
constexpr std::int16_t null_level = 0, value_level = 1, element_level = 2;

NodePtr node_of(const ParquetColumn& column) {
  const auto optional = [&](const std::shared_ptr<const LogicalType>& logical, parquet::Type::type physical) {
    return PrimitiveNode::Make(column.name, Repetition::OPTIONAL, logical, physical);
  };
  switch (column.type) {
    case Type::integer: return optional(LogicalType::None(), parquet::Type::INT64);
    case Type::real: return optional(LogicalType::None(), parquet::Type::DOUBLE);
    case Type::text: return optional(LogicalType::String(), parquet::Type::BYTE_ARRAY);
    case Type::floats: {
      const NodePtr element = PrimitiveNode::Make("element", Repetition::REQUIRED, parquet::Type::FLOAT);
      const NodePtr list = GroupNode::Make("list", Repetition::REPEATED, {element});
      return GroupNode::Make(column.name, Repetition::OPTIONAL, {list}, LogicalType::List());
    }
    default: return optional(LogicalType::None(), parquet::Type::BYTE_ARRAY);
  }
}

/// One column's cells in the row group that is being filled.
class Chunk {
 public:
  void add(std::monostate /*null*/) { add_levels(null_level); }
  void add(std::int64_t value) {
    integers_.push_back(value);
    add_levels(value_level);
  }
  void add(double value) {
    reals_.push_back(value);
    add_levels(value_level);
  }
  void add(std::string_view value) {
    arrays_.emplace_back(strings_.emplace_back(value));
    add_levels(value_level);
  }
  void add(std::span<const float> list) {
    if (list.empty()) add_levels(value_level);
    for (std::size_t i = 0; i < list.size(); ++i) add_levels(element_level, i > 0);
    floats_.insert(floats_.end(), list.begin(), list.end());
  }

  [[nodiscard]] std::size_t size() const { return definitions_.size(); }

  void write(parquet::ColumnWriter& column) const {
    switch (column.type()) {
      case parquet::Type::INT64: return write(static_cast<parquet::Int64Writer&>(column), integers_);
      case parquet::Type::DOUBLE: return write(static_cast<parquet::DoubleWriter&>(column), reals_);
      case parquet::Type::FLOAT: return write(static_cast<parquet::FloatWriter&>(column), floats_);
      default: return write(static_cast<parquet::ByteArrayWriter&>(column), arrays_);
    }
  }

 private:
  void add_levels(std::int16_t definition, bool continues_list = false) {
    definitions_.push_back(definition);
    repetitions_.push_back(continues_list ? 1 : 0);
  }

  void write(auto& writer, const auto& values) const {
    writer.WriteBatch(std::ssize(definitions_), definitions_.data(), repetitions_.data(), values.data());
  }

  std::vector<std::int16_t> definitions_, repetitions_;
  std::vector<std::int64_t> integers_;
  std::vector<double> reals_;
  std::vector<float> floats_;
  /// `arrays_` points into these, so they must not move.
  std::deque<std::string> strings_;
  std::vector<parquet::ByteArray> arrays_;
};

class ArrowWriter : public ParquetWriter {
 public:
  ArrowWriter(fs::path path, const std::vector<ParquetColumn>& columns, const std::string& created_by)
      : path_(std::move(path)), chunks_(columns.size()) {
    parquet::schema::NodeVector nodes;
    for (const ParquetColumn& column : columns) nodes.push_back(node_of(column));
    const auto schema = std::static_pointer_cast<GroupNode>(GroupNode::Make("schema", Repetition::REQUIRED, nodes));
    parquet::WriterProperties::Builder properties;
    properties.memory_pool(arrow::system_memory_pool())->created_by(created_by);
    properties.compression(parquet::Compression::ZSTD)->enable_page_checksum();
    writing([&] {
      PARQUET_ASSIGN_OR_THROW(file_, arrow::io::FileOutputStream::Open(path_));
      writer_ = parquet::ParquetFileWriter::Open(file_, schema, properties.build());
    });
  }

  void add_row(std::span<const ParquetCell> cells) override {
    std::size_t values = 0;
    for (std::size_t column = 0; column < chunks_.size(); ++column) {
      std::visit([&](auto value) { chunks_[column].add(value); }, cells[column]);
      values += chunks_[column].size();
    }
    if (values >= row_group_values) writing([&] { write_row_group(); });
  }

  void finish() override {
    writing([&] {
      if (chunks_.front().size() > 0) write_row_group();
      writer_->Close();
      PARQUET_THROW_NOT_OK(file_->Close());
    });
  }

 private:
  void writing(const auto& step) try { step(); } catch (const parquet::ParquetException& error) {
    throw Error(path_, ": cannot write: ", error.what());
  }

  void write_row_group() {
    parquet::RowGroupWriter& group = *writer_->AppendRowGroup();
    for (Chunk& chunk : chunks_) {
      chunk.write(*group.NextColumn());
      chunk = {};
    }
    group.Close();
  }

  fs::path path_;
  std::vector<Chunk> chunks_;
  std::shared_ptr<arrow::io::FileOutputStream> file_;
  std::unique_ptr<parquet::ParquetFileWriter> writer_;
};

}  // namespace

std::unique_ptr<ParquetWriter> create_with_arrow(const fs::path& path, const std::vector<ParquetColumn>& columns,
                                                 const std::string& created_by) {
  return std::make_unique<ArrowWriter>(path, columns, created_by);
}

}  // namespace swaflow::detail
