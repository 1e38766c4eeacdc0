#include <swaflow/datasets/labels/parquet_labels.hpp>

#include <charconv>

#include <swaflow/datasets/labels/record.hpp>
#include <swaflow/datasets/labels/stats.hpp>
#include <swaflow/datasets/storage/path_text.hpp>
#include <swaflow/datasets/tables/csv.hpp>
#include <swaflow/datasets/tables/parquet.hpp>
#include <swaflow/datasets/tables/words.hpp>

namespace swaflow {
namespace {

using Type = ParquetColumn::Type;

/// A program that edits a Parquet file writes it anew, and puts its own name there. The version is the format's.
constexpr std::string_view writer = "swaflow version ";

bool has_rows(const fs::path& file) { return fs::exists(file) && !fs::is_empty(file); }

bool is_ours(const fs::path& out) try {
  return ParquetReader::open(out)->created_by().starts_with(writer);
} catch (const BadItem&) {
  return false;
}

Type type_of(std::string_view column) {
  if (detail::among(column, "face x y width height rotation track")) return Type::integer;
  if (detail::among(column, "confidence score time") || column.starts_with("p_")) return Type::real;
  return column == "embedding" ? Type::floats : Type::text;
}

template <class Number>
Number number_in(std::string_view text) {
  Number number{};
  std::from_chars(text.begin(), text.end(), number);
  return number;
}

/// A list is held by `list`.
ParquetCell cell_of(std::string_view text, Type type, std::vector<float>& list) {
  if (text.empty()) return {};
  if (type == Type::integer) return number_in<std::int64_t>(text);
  if (type == Type::real) return number_in<double>(text);
  if (type == Type::text) return text;
  list.clear();
  for (const std::string_view number : detail::pieces(text, " ")) list.push_back(number_in<float>(number));
  return list;
}

}  // namespace

fs::path rows_file(const fs::path& out) { return is_parquet(out) ? with_suffix(out, ".csv") : out; }

ParquetLabels::ParquetLabels(fs::path out, bool overwrite) : out_(std::move(out)) {
  if (fs::exists(out_) && !fs::is_regular_file(out_)) throw Error(out_, " is not a plain file. Choose another --out.");
  require_parquet_support();
  lacked_rows_file_ = has_rows(out_) && !has_rows(rows_file(out_));
  if (overwrite || !has_rows(out_)) return;
  if (!is_ours(out_)) throw Error(out_, " was edited, or is not swaflow's. ", overwrite_advice, " and keep it.");
  if (lacked_rows_file_) {
    throw Error(out_, " exists, and cannot be resumed without ", rows_file(out_), ". ", overwrite_advice,
                " and keep it.");
  }
}

void ParquetLabels::write(LabelResult& result) const {
  CsvReader csv(rows_file(out_), ',');
  csv.find_header([](const CsvReader::Row&) { return true; });
  std::vector<ParquetColumn> columns;
  for (const std::string& name : csv.header()) columns.push_back({name, type_of(name)});

  const fs::path target = fs::is_symlink(out_) ? resolved(out_) : out_;
  AtomicFile draft(target);
  const auto table = ParquetWriter::create(draft.file().path(), columns, cat(writer, label_format_version));
  std::vector<ParquetCell> cells(columns.size());
  std::vector<std::vector<float>> lists(columns.size());
  while (csv.next()) {
    for (std::size_t i = 0; i < columns.size(); ++i) cells[i] = cell_of(csv[i], columns[i].type, lists[i]);
    table->add_row(cells);
  }
  table->finish();
  if (has_rows(out_) && (lacked_rows_file_ || !is_ours(out_)))
    result.warnings.push_back(cat("Kept the earlier ", out_, " as ", set_aside(target), "."));
  draft.commit();
  result.out = out_;
}

}  // namespace swaflow
