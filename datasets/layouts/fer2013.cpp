#include <algorithm>
#include <array>
#include <charconv>
#include <map>

#include <swaflow/datasets/layouts/layouts.hpp>
#include <swaflow/datasets/remote/paths.hpp>

namespace swaflow::detail {
namespace {

constexpr int side = 48;
constexpr std::array own_classes{"anger", "disgust", "fear", "happiness", "sadness", "surprise", "neutral"};

cv::Mat read_pixels(const CsvReader& csv, std::size_t column) {
  cv::Mat pixels(side, side, CV_8UC1);
  const char* at = csv[column].data();
  const char* end = at + csv[column].size();
  int count = 0;
  while (at != end && count < side * side) {
    const auto [stop, failure] = std::from_chars(at, end, pixels.data[count]);
    if (failure != std::errc{}) break;
    ++count;
    at = std::find_if(stop, end, [](char letter) { return letter != ' '; });
  }
  if (count != side * side || at != end)
    throw csv.error("expected ", side * side, " pixels from 0 to 255. Is the file cut short?");
  return pixels;
}

std::string ferplus_folder(const std::string& split) {
  return split == "train" ? "FER2013Train/" : split == "valid" ? "FER2013Valid/" : "FER2013Test/";
}

/// Relabels the rows from FERPlus's votes, and gives them its names.
void apply_ferplus(CsvReader csv, Catalog& catalog) {
  csv.read_header({"Usage", "Image name", "neutral", "NF"});
  const auto [usage, name, votes] = std::array{*csv.column("Usage"), *csv.column("Image name"), *csv.column("neutral")};
  // A few names occur twice. A name's number is close to its row, which tells its owner.
  std::map<std::string, long> owners;
  long row = 0;
  for (; csv.next(); ++row) {
    if (row == std::ssize(catalog.entries) || canonical_split(csv[usage]) != catalog.entries[row].split) {
      throw csv.error("this row does not match fer2013.csv. Both files must be whole and in their first order.");
    }
    read_votes(csv, votes, catalog.entries[row].record);
    if (!csv[name].starts_with("fer")) continue;
    const long number = whole_number(csv[name].substr(3, 7)).value_or(0);
    auto& owner = owners.try_emplace(csv[name], row).first->second;
    if (std::abs(row - number) < std::abs(owner - number)) owner = row;
  }
  if (row != std::ssize(catalog.entries))
    throw Error(csv.path(), ": ", row, " rows, but fer2013.csv has ", catalog.entries.size(), ". Get it again.");
  for (const auto& [file, owner] : owners)
    catalog.entries[owner].record.name = ferplus_folder(catalog.entries[owner].split) + file;
  catalog.classes = expressions();
  catalog.notes.emplace_back("Labels are the majorities of FERPlus's votes in fer2013new.csv.");
}

void add_rows(CsvReader csv, const std::string& default_split, Catalog& catalog) {
  csv.read_header({"emotion", "pixels"});
  const auto [emotion, pixels] = std::array{*csv.column("emotion"), *csv.column("pixels")};
  const auto usage = csv.column("Usage");
  while (csv.next()) {
    const auto split = canonical_split(usage ? csv[*usage] : default_split);
    const auto number = whole_number(csv[emotion]);
    if (!split) throw csv.error("the usage '", csv[*usage], "' is not Training, PublicTest or PrivateTest.");
    if (!number || *number >= std::ssize(own_classes))
      throw csv.error("the emotion '", csv[emotion], "' is not from 0 to 6.");
    // Not inside the braces: GCC 14 destroys a nested aggregate twice if a later initialiser throws.
    const cv::Mat face = read_pixels(csv, pixels);
    catalog.entries.push_back({.split = *split,
                               .record = {.name = cat(ferplus_folder(*split), "row", catalog.entries.size()),
                                          .label = find_class(catalog.classes, own_classes[*number])},
                               .pixels = face});
  }
}

bool has_pixels(CsvReader csv) {
  return csv.find_header([](const CsvReader::Row& row) {
    return std::ranges::count(row, "emotion", lowered) > 0 && std::ranges::count(row, "pixels", lowered) > 0;
  });
}

/// The whole set's table if it is there, or else one for each split.
std::vector<const SourceFile*> tables_of(const Source& source) {
  if (source.is_table())
    return has_pixels(source.table(source.sidecars[0])) ? std::vector{&source.sidecars.front()}
                                                        : std::vector<const SourceFile*>{};
  for (const char* name : {"fer2013.csv", "icml_face_data.csv"}) {
    if (const SourceFile* whole = source.find(name); whole && has_pixels(source.table(*whole))) return {whole};
  }
  std::vector<const SourceFile*> tables;
  for (const SourceFile& file : source.sidecars) {
    if (source.images.empty() && extension_of(file.path) == ".csv" && has_pixels(source.table(file)))
      tables.push_back(&file);
  }
  return tables;
}

}  // namespace

std::optional<Catalog> read_fer2013(const Source& source, const CatalogOptions& /*options*/) {
  const auto tables = tables_of(source);
  if (tables.empty()) return {};
  Catalog catalog{.classes = canonical_classes({own_classes.begin(), own_classes.end()})};
  for (const SourceFile* table : tables) {
    add_rows(source.table(*table), tables.size() > 1 ? split_in_path(table->path).value_or("train") : "train", catalog);
  }
  const fs::path beside = source.root.parent_path() / "fer2013new.csv";
  if (source.is_table() && find_status(beside)) {
    apply_ferplus(CsvReader(beside), catalog);
  } else if (const SourceFile* votes = source.find("fer2013new.csv")) {
    apply_ferplus(source.table(*votes), catalog);
  } else {
    catalog.notes.emplace_back("Labels are FER2013's own. For FERPlus's, put fer2013new.csv beside the file.");
  }
  return catalog;
}

}  // namespace swaflow::detail
