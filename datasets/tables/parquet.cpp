#include <swaflow/datasets/tables/parquet.hpp>

#include <cmath>
#include <format>

#include <swaflow/core/install.hpp>
#include <swaflow/datasets/parquet/module.hpp>
#include <swaflow/datasets/storage/file_type.hpp>
#include <swaflow/datasets/storage/storage.hpp>
#include <swaflow/datasets/tables/csv.hpp>

namespace swaflow {
namespace {

using detail::InputFile;
using Type = ParquetColumn::Type;

constexpr std::string_view magic = "PAR1";

const detail::ParquetModule& module() {
  require_parquet_support();
  static const auto* loaded = static_cast<const detail::ParquetModule*>(module_symbol("parquet", "swaflow_parquet"));
  return *loaded;
}

std::string read_bytes(InputFile& file, std::uint64_t offset, std::size_t size) {
  std::string bytes(size, 0);
  bytes.resize(file.read_at(offset, bytes));
  return bytes;
}

/// Arrow has one message for all of these.
void check_magic(InputFile& file) {
  constexpr std::string_view git_lfs = "version https://git-lfs";
  const std::uint64_t size = file.status().size;
  if (size > magic.size() && read_bytes(file, size - magic.size(), magic.size()) == magic) return;
  const std::string head = read_bytes(file, 0, git_lfs.size());
  if (head.starts_with(magic)) throw BadItem("truncated", "The Parquet file ends early, so none of it can be read.");
  if (head.starts_with("PARE")) throw BadItem("unsupported", "The Parquet file is encrypted.");
  if (head == git_lfs) throw BadItem("unreadable", "This is a Git LFS pointer. Run 'git lfs pull' to get the file.");
  throw BadItem("unreadable", "This is not a Parquet file.");
}

}  // namespace

std::unique_ptr<ParquetReader> ParquetReader::open(const std::string& path) {
  const auto file = std::make_shared<InputFile>(path);
  check_magic(*file);
  const auto read_at = [file](std::uint64_t offset, std::span<char> out) { return file->read_at(offset, out); };
  return module().open(file->status().size, read_at);
}

std::string ParquetReader::text(std::size_t column, std::uint64_t row) {
  const ParquetCell value = cell(column, row);
  if (const auto* bytes = std::get_if<std::string_view>(&value)) return std::string(*bytes);
  if (const auto* integer = std::get_if<std::int64_t>(&value)) return std::to_string(*integer);
  const auto* real = std::get_if<double>(&value);
  return real && !std::isnan(*real) ? std::format("{}", *real) : "";
}

std::unique_ptr<ParquetWriter> ParquetWriter::create(const fs::path& path, const std::vector<ParquetColumn>& columns,
                                                     const std::string& created_by) {
  return module().create(path, columns, created_by);
}

bool is_parquet(const fs::path& path) { return detail::extension_of(path.native()) == ".parquet"; }

void require_parquet_support() {
#ifndef SWAFLOW_PARQUET
  throw BadItem("unsupported", "This build cannot read or write Parquet. Build it with SWAFLOW_PARQUET=ON.");
#endif
}

std::string parquet_as_csv(const std::string& path) try {
  const auto table = ParquetReader::open(path);
  std::vector<std::size_t> columns;
  std::string csv;
  for (std::size_t column = 0; column < table->columns().size(); ++column) {
    const auto& [name, type] = table->columns()[column];
    if (type == Type::binary || type == Type::other) continue;
    columns.push_back(column);
    csv += csv_field(name) + ',';
  }
  for (std::uint64_t row = 0; !columns.empty() && row < table->rows(); ++row) {
    csv.back() = '\n';
    for (const std::size_t column : columns) csv += csv_field(table->text(column, row)) + ',';
  }
  if (!csv.empty()) csv.back() = '\n';
  return csv;
} catch (const BadItem& bad) {
  throw Error(path, ": ", bad.what());
}

}  // namespace swaflow
