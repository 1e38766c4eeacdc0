#include <algorithm>
#include <array>
#include <charconv>
#include <fstream>
#include <map>

#include <swaflow/datasets/layouts/layouts.hpp>

namespace swaflow::detail {
namespace {

constexpr int side = 48;

fs::path table_of(const fs::path& path) { return fs::is_directory(path) ? path / "fer2013.csv" : path; }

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

std::string folder_of(const std::string& split) {
  return split == "train" ? "FER2013Train/" : split == "valid" ? "FER2013Valid/" : "FER2013Test/";
}

/// Relabels the rows from FERPlus's votes, and gives them its names.
void apply_ferplus(const fs::path& path, Catalog& catalog) {
  CsvReader csv(path);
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
    throw Error(path, ": ", row, " rows, but fer2013.csv has ", catalog.entries.size(), ". Get it again.");
  for (const auto& [file, owner] : owners)
    catalog.entries[owner].record.name = folder_of(catalog.entries[owner].split) + file;
  catalog.classes = expressions();
  catalog.notes.emplace_back("Labels are the majorities of FERPlus's votes in fer2013new.csv.");
}

}  // namespace

bool is_fer2013(const fs::path& path) {
  std::error_code ignored;
  if (!fs::is_regular_file(table_of(path), ignored)) return false;
  std::string head(64, 0);
  std::ifstream(table_of(path)).getline(head.data(), std::ssize(head));
  const auto says = [&](const char* word) { return lowered(head).find(word) != std::string::npos; };
  return says("emotion") && says("pixels");
}

Catalog read_fer2013(const fs::path& path, const CatalogOptions& /*options*/) {
  constexpr std::array own_classes{"anger", "disgust", "fear", "happiness", "sadness", "surprise", "neutral"};
  Catalog catalog{.classes = canonical_classes({own_classes.begin(), own_classes.end()})};
  CsvReader csv(table_of(path));
  csv.read_header({"emotion", "pixels"});
  const auto [emotion, pixels] = std::array{*csv.column("emotion"), *csv.column("pixels")};
  const auto usage = csv.column("Usage");
  while (csv.next()) {
    const auto split = canonical_split(usage ? csv[*usage] : "train");
    const auto number = whole_number(csv[emotion]);
    if (!split) throw csv.error("the usage '", csv[*usage], "' is not Training, PublicTest or PrivateTest.");
    if (!number || *number >= std::ssize(own_classes))
      throw csv.error("the emotion '", csv[emotion], "' is not from 0 to 6.");
    // Not inside the braces: GCC 14 destroys a nested aggregate twice if a later initialiser throws.
    const cv::Mat face = read_pixels(csv, pixels);
    catalog.entries.push_back({.split = *split,
                               .record = {.name = cat(folder_of(*split), "row", catalog.entries.size()),
                                          .label = find_class(catalog.classes, own_classes[*number])},
                               .pixels = face});
  }
  if (const auto votes = first_existing(table_of(path).parent_path(), {"fer2013new.csv"}); !votes.empty()) {
    apply_ferplus(votes, catalog);
  } else {
    catalog.notes.emplace_back("Labels are FER2013's own. For FERPlus's, put fer2013new.csv beside the file.");
  }
  return catalog;
}

}  // namespace swaflow::detail
