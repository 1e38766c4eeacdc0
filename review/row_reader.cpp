#include <swaflow/review/row_reader.hpp>

#include <algorithm>
#include <cctype>

#include <boost/json/monotonic_resource.hpp>
#include <boost/json/parser.hpp>

#include <swaflow/datasets/tables/csv.hpp>
#include <swaflow/datasets/tables/parquet.hpp>
#include <swaflow/datasets/tables/words.hpp>

namespace swaflow::review {
namespace {

namespace json = boost::json;

constexpr std::array required_columns{"path", "label", "x", "y", "width", "height"};

bool has_required_columns(const std::vector<std::string>& header) {
  return std::ranges::all_of(
      required_columns, [&](const char* name) { return std::ranges::count(header, name, detail::plain_name) > 0; });
}

class CsvRows : public RowReader {
 public:
  explicit CsvRows(TextStream text) : csv_(std::move(text)) {
    if (csv_.find_header(has_required_columns)) set_header(csv_.header());
  }

  bool next() override { return csv_.next(); }
  [[nodiscard]] Error error(const std::string& message) const override { return csv_.error(message); }

 private:
  [[nodiscard]] std::string_view text_at(std::size_t column) const override { return csv_[column]; }
  [[nodiscard]] std::optional<double> number_at(std::size_t column) const override {
    const std::string& cell = csv_[column];
    if (cell.empty() || (std::isdigit(static_cast<unsigned char>(cell.front())) == 0 && is_missing(cell))) return {};
    return csv_.number(column);
  }

  CsvReader csv_;
};

/// The keys of the first object are the columns. CsvReader::from_json_lines would hold the whole file in memory.
class JsonRows : public RowReader {
 public:
  explicit JsonRows(TextStream text) : text_(std::move(text)) {
    std::vector<std::string> keys;
    if (read_object()) {
      for (const auto& member : object_->get_object()) keys.emplace_back(member.key());
    }
    // In rows that went to standard output, these begin with the first video.
    const auto has_key = [&](const char* name) { return std::ranges::count(keys, name, detail::plain_name) > 0; };
    if (!has_key("time") && !has_key("track")) keys.insert(keys.end(), {"time", "track"});
    set_header(std::move(keys));
  }

  bool next() override { return std::exchange(is_before_first_, false) || read_object(); }
  [[nodiscard]] Error error(const std::string& message) const override {
    return Error(text_.path(), ":", line_number_, ": ", message);
  }

 private:
  static constexpr std::size_t longest_line = 1 << 20;

  bool read_object() {
    do {
      if (text_.peek() == TextStream::end) return false;
      ++line_number_;
      std::size_t size = 0;
      char* const line = line_.data();
      for (int letter = text_.take(); letter != '\n' && letter != TextStream::end; letter = text_.take()) {
        if (size == longest_line) throw JsonRows::error("the line is over 1 MiB long. Is this a JSON Lines file?");
        line[size++] = static_cast<char>(letter);
      }
      content_ = detail::trimmed({line, size});
    } while (content_.empty());

    object_.reset();
    memory_.release();
    parser_.reset(&memory_);
    boost::system::error_code failure;
    parser_.write(content_, failure);
    if (!failure) object_.emplace(parser_.release());
    if (failure || !object_->is_object()) throw JsonRows::error("expected one JSON object on each line.");
    return true;
  }

  /// Null for a key that this object lacks.
  [[nodiscard]] const json::value* value_at(std::size_t column) const {
    const json::object& object = object_->get_object();
    const std::string& key = header()[column];
    const bool is_in_place = column < object.size() && object.begin()[column].key() == key;
    const json::value* value = is_in_place ? &object.begin()[column].value() : object.if_contains(key);
    return value && !value->is_null() ? value : nullptr;
  }

  [[nodiscard]] std::string_view text_at(std::size_t column) const override {
    const json::value* value = value_at(column);
    if (value && !value->is_string()) throw error(cat("the ", header()[column], " is not a string."));
    return value ? std::string_view(value->get_string()) : "";
  }

  [[nodiscard]] std::optional<double> number_at(std::size_t column) const override {
    const json::value* value = value_at(column);
    if (!value) return {};
    if (value->is_number()) return value->to_number<double>();
    const auto number = value->is_string() ? parse_number(value->get_string()) : std::nullopt;
    if (!number) throw error(cat("the ", header()[column], " is not a number."));
    return number;
  }

  TextStream text_;
  std::string line_ = std::string(longest_line, 0);
  std::string_view content_;
  std::uint64_t line_number_ = 0;
  bool is_before_first_ = true;
  std::array<unsigned char, 1 << 14> buffer_{};
  json::monotonic_resource memory_{buffer_.data(), buffer_.size()};
  json::parser parser_;
  std::optional<json::value> object_;
};

class ParquetRows : public RowReader {
 public:
  explicit ParquetRows(fs::path path) : path_(std::move(path)) {
    try {
      table_ = ParquetReader::open(path_);
    } catch (const BadItem& bad) {
      throw Error(path_, ": ", bad.what());
    }
    std::vector<std::string> names;
    for (const ParquetColumn& column : table_->columns()) names.push_back(column.name);
    texts_.resize(names.size());
    set_header(std::move(names));
  }

  bool next() override { return ++row_number_ <= table_->rows(); }
  [[nodiscard]] Error error(const std::string& message) const override {
    return Error(path_, ", row ", row_number_, ": ", message);
  }

 private:
  [[nodiscard]] std::string_view text_at(std::size_t column) const override try {
    texts_[column] = table_->text(column, row_number_ - 1);
    return texts_[column];
  } catch (const BadItem& bad) {
    throw error(bad.what());
  }

  [[nodiscard]] std::optional<double> number_at(std::size_t column) const override {
    const std::string_view text = text_at(column);
    const std::optional<double> number = parse_number(text);
    if (!number && !is_missing(text)) throw error(cat("the ", header()[column], " is not a number."));
    return number;
  }

  fs::path path_;
  std::unique_ptr<ParquetReader> table_;
  std::uint64_t row_number_ = 0;
  mutable std::vector<std::string> texts_;
};

}  // namespace

std::unique_ptr<RowReader> RowReader::open(const fs::path& path) {
  TextStream text(path);
  // `label --format jsonl` writes under any name.
  std::unique_ptr<RowReader> rows;
  if (is_parquet(path)) {
    rows = std::make_unique<ParquetRows>(path);
  } else if (path.extension() == ".jsonl" || text.peek() == '{') {
    rows = std::make_unique<JsonRows>(std::move(text));
  } else {
    rows = std::make_unique<CsvRows>(std::move(text));
  }
  return has_required_columns(rows->header()) ? std::move(rows) : nullptr;
}

void RowReader::set_header(std::vector<std::string> header) {
  header_ = std::move(header);
  box_ = {column("x"), column("y"), column("width"), column("height")};
  rotation_ = column("rotation");
}

RowReader::Column RowReader::column(std::string_view name) const {
  const std::string plain = detail::plain_name(name);
  const auto count = std::ranges::count(header_, plain, detail::plain_name);
  if (count > 1) throw error(cat("two columns are named '", name, "'. Rename one."));
  if (count == 0) return {};
  return std::ranges::find(header_, plain, detail::plain_name) - header_.begin();
}

std::optional<float> RowReader::number(Column column, float least, float most) const {
  const std::optional<double> value = column ? number_at(*column) : std::nullopt;
  if (!value) return {};
  if (*value >= least && *value <= most) return static_cast<float>(*value);
  throw error(cat("the ", header_[*column], " is ", *value, ", and should be from ", least, " to ", most,
                  ". Has a spreadsheet dropped its decimal point?"));
}

std::optional<Milliseconds> RowReader::time(Column column) const {
  // A float would not tell the frames of a long video apart.
  if (!number(column, 0, largest_coordinate)) return {};
  return std::llround(*number_at(*column) * 1000);
}

cv::Rect2f RowReader::box() const {
  std::array<std::optional<float>, 4> values;
  std::ranges::transform(box_, values.begin(),
                         [&](Column column) { return number(column, -largest_coordinate, largest_coordinate); });
  const auto missing = std::ranges::count_if(values, std::logical_not());
  if (missing == std::ssize(values)) return {};
  if (missing > 0 || *values[2] <= 0 || *values[3] <= 0) {
    throw error("a box needs all four numbers and a size over 0, or none of them.");
  }
  return {*values[0], *values[1], *values[2], *values[3]};
}

int RowReader::rotation() const {
  const float degrees = number(rotation_, -largest_coordinate, largest_coordinate).value_or(0);
  if (degrees != 0 && degrees != 90 && degrees != 180 && degrees != 270) {
    throw error(cat("the rotation is ", degrees, ", and should be 0, 90, 180 or 270."));
  }
  return static_cast<int>(degrees);
}

}  // namespace swaflow::review
