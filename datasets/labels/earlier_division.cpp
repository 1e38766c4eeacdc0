#include <swaflow/datasets/labels/earlier_division.hpp>

#include <unistd.h>

#include <swaflow/datasets/labels/journal.hpp>
#include <swaflow/datasets/storage/path_text.hpp>

namespace swaflow {
namespace {

std::string without_digits(std::string name) {
  std::erase_if(name, [](char letter) { return letter >= '0' && letter <= '9'; });
  return name;
}

/// Nothing unless the file is one of `count` parts.
std::optional<Json> origin_of_part(const fs::path& file, int count) {
  const fs::path journal = with_suffix(file, ".journal");
  if (::access(journal.c_str(), R_OK) != 0 || !fs::is_regular_file(journal)) return {};
  std::optional<Json> origin = LabelFile::origin_of(file);
  const std::optional<Part> part = origin ? Part::parse(origin->at("settings").value(part_key, "")) : std::nullopt;
  if (!part || part->count != count) return {};
  return origin;
}

Division division_in(const Json& origin) {
  return origin.at("settings").contains(division_key) ? Division::archives : Division::images;
}

}  // namespace

std::optional<Division> earlier_division(const fs::path& out, const Part& part, std::vector<std::string> inputs) {
  if (const std::optional<Json> own = origin_of_part(out, part.count)) return division_in(*own);
  for (std::string& input : inputs) input = escape_bytes(input);
  const std::string pattern = without_digits(out.filename());
  std::error_code no_folder;
  for (const fs::path& file : fs::directory_iterator(out.parent_path() / ".", no_folder)) {
    if (without_digits(file.filename()) != pattern) continue;
    const std::optional<Json> other = origin_of_part(file, part.count);
    if (!other || other->at("inputs") != Json(inputs)) continue;
    // Jobs that differ only in their lists look alike, and by archive a small one would leave parts idle.
    if (division_in(*other) == Division::archives) return {};
    return Division::images;
  }
  return {};
}

}  // namespace swaflow
