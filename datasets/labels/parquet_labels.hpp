#pragma once

#include <swaflow/core/files.hpp>

namespace swaflow {

struct LabelResult;

/// The CSV file behind a Parquet file of labels. Any other path stands for itself.
fs::path rows_file(const fs::path& out);

/// A Parquet file cannot grow, so the rows of "faces.parquet" are first a label file like any other,
/// "faces.parquet.csv". That one is resumed and merged, and the Parquet file is made from it.
class ParquetLabels {
 public:
  /// Call it before the CSV file is begun. Without `overwrite`, it is an Error if `out` may hold rows that the CSV file
  /// does not.
  ParquetLabels(fs::path out, bool overwrite);

  /// Whole or not at all, and it becomes the result's `out`. A file with such other rows is renamed, with a warning.
  void write(LabelResult& result) const;

 private:
  fs::path out_;
  bool lacked_rows_file_ = false;
};

}  // namespace swaflow
