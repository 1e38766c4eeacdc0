#pragma once

#include <functional>

#include <swaflow/datasets/tables/parquet.hpp>

namespace swaflow::detail {

/// Fills the span, unless the file ends first, and returns the count.
using ReadFunction = std::function<std::size_t(std::uint64_t offset, std::span<char> out)>;

/// What the module that links Arrow exports, as `swaflow_parquet`.
struct ParquetModule {
  std::unique_ptr<ParquetReader> (*open)(std::uint64_t size, ReadFunction read_at);
  std::unique_ptr<ParquetWriter> (*create)(const fs::path& path, const std::vector<ParquetColumn>& columns,
                                           const std::string& created_by);
};

std::unique_ptr<ParquetReader> open_with_arrow(std::uint64_t size, ReadFunction read_at);
std::unique_ptr<ParquetWriter> create_with_arrow(const fs::path& path, const std::vector<ParquetColumn>& columns,
                                                 const std::string& created_by);

}  // namespace swaflow::detail
