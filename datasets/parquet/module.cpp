#include <swaflow/datasets/parquet/module.hpp>

using namespace swaflow::detail;

extern "C" const ParquetModule swaflow_parquet{open_with_arrow, create_with_arrow};
