#include <swaflow/datasets/storage/parquet_images.hpp>

#include <algorithm>
#include <charconv>

#include <nlohmann/json.hpp>

#include <swaflow/core/error.hpp>
#include <swaflow/datasets/tables/words.hpp>

namespace swaflow::detail {
namespace {

constexpr std::string_view bytes_field = ".bytes";
/// As file systems have it.
constexpr std::size_t longest_name = 255;

bool names_images(std::string_view column) {
  return std::ranges::any_of(words_in(column), [](const std::string& word) {
    return among(lowered(word), "image images img photo picture jpg jpeg png webp");
  });
}

/// A table that holds these must not pass for one without pictures.
void refuse_unread_media(const ParquetReader& table) {
  for (const auto& [path, type] : table.columns()) {
    if (!path.ends_with(bytes_field)) continue;
    const std::string name = path.substr(0, path.find('.'));
    const bool is_list = type == ParquetColumn::Type::other;
    if (!is_list && feature_of(table, name).type != "Video") continue;
    throw BadItem("unsupported", "The column '", excerpt(name), "' holds ", is_list ? "lists of files" : "videos",
                  ", which are not read from Parquet. Save them as files.");
  }
}

}  // namespace

Feature feature_of(const ParquetReader& table, const std::string& column) try {
  const auto feature = nlohmann::json::parse(table.metadata("huggingface")).at("info").at("features").at(column);
  return {feature.at("_type"), feature.value("names", std::vector<std::string>())};
} catch (const nlohmann::json::exception&) {
  return {};
}

ParquetImages::ParquetImages(const std::string& path) : table_(ParquetReader::open(path)) {
  const std::vector<ParquetColumn>& all = table_->columns();
  for (std::size_t column = 0; column < all.size(); ++column) {
    if (all[column].type != ParquetColumn::Type::binary) continue;
    std::string name = all[column].name;
    const bool is_struct = name.ends_with(bytes_field);
    if (is_struct) name.resize(name.size() - bytes_field.size());
    // Sound and video are such structs too.
    const std::string type = is_struct ? feature_of(*table_, name).type : "";
    if (type.empty() ? !is_struct && !names_images(name) : type != "Image") continue;
    const auto paths = std::ranges::find(all, name + ".path", &ParquetColumn::name);
    columns_.push_back({name, column, paths == all.end() ? std::nullopt : std::optional(paths - all.begin())});
  }
  if (columns_.empty()) refuse_unread_media(*table_);
}

ParquetImages::Place ParquetImages::place_of(std::string_view member) {
  const std::size_t slash = member.rfind('/');
  Place place{member.substr(0, slash), 0};
  const std::string_view name = member.substr(slash + 1);
  std::from_chars(name.begin(), name.end(), place.row);
  return place;
}

std::optional<std::string> ParquetImages::next() {
  if (columns_.empty() || count_ / columns_.size() == table_->rows()) return {};
  const Column& column = columns_[count_ % columns_.size()];
  const std::uint64_t row = count_ / columns_.size();
  ++count_;
  offset_ = 0;
  const std::string name = own_name(column, row);
  return cat(column.name, '/', row, name.empty() ? "" : "-", name);
}

/// The path is one on the machine that made the file, so only its last part is of use.
std::string ParquetImages::own_name(const Column& column, std::uint64_t row) const try {
  const std::string path = column.path ? table_->text(*column.path, row) : "";
  return path.substr(path.find_last_of("/\\") + 1, longest_name);
} catch (const BadItem&) {
  return {};
}

void ParquetImages::read(std::string& bytes, std::uint64_t limit) {
  const ParquetCell cell = table_->cell(columns_[(count_ - 1) % columns_.size()].bytes, (count_ - 1) / columns_.size());
  const auto* image = std::get_if<std::string_view>(&cell);
  if (!image) {
    throw BadItem("unreadable", "This row holds no image. If it holds an image's path, give that file or its folder.");
  }
  const std::string_view more = image->substr(offset_, limit - std::min<std::uint64_t>(limit, bytes.size()));
  bytes += more;
  offset_ += more.size();
}

}  // namespace swaflow::detail
