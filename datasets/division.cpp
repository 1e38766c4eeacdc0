#include <swaflow/datasets/division.hpp>

#include <algorithm>
#include <charconv>

#include <swaflow/core/url.hpp>
#include <swaflow/datasets/storage/path_text.hpp>
#include <swaflow/datasets/storage/storage.hpp>
#include <swaflow/datasets/storage/walk_filter.hpp>

namespace swaflow {
namespace {

/// A part's portion must be at least this many times the largest archive.
constexpr std::uint64_t min_archives_a_part = 2;
/// The choice is made from so many archives, and before so many other files have been listed.
constexpr std::uint64_t min_archives_sampled = 128, archives_sampled_a_part = 8;
constexpr std::uint64_t most_files_sampled = 10'000;

/// The first of the longest runs of digits: "00003" in "train-00003-of-00100.tar.bz2".
std::string_view sequence_number_in(std::string_view name) {
  constexpr std::string_view digits = "0123456789";
  std::string_view longest = name.substr(0, 0);
  for (auto start = name.find_first_of(digits); start != std::string_view::npos;) {
    const std::string_view run = name.substr(start, name.find_first_not_of(digits, start) - start);
    if (run.size() > longest.size()) longest = run;
    start = name.find_first_of(digits, start + run.size());
  }
  return longest;
}

std::uint64_t size_of(const std::string& path) try { return detail::status_of(path).size; } catch (const BadItem&) {
  return 0;  // The part that owns it reports that.
}

}  // namespace

// Unfinished parts rely on this function's results.
bool owns_archive(const Part& part, std::string_view path) {
  const std::string_view digits = sequence_number_in(detail::last_part(path));
  std::uint64_t number = 0;
  if (std::from_chars(digits.begin(), digits.end(), number).ec != std::errc()) return part.owns(path);
  // Each round of `count` numbers starts at a random part, so that numbers with a stride are spread too.
  const std::uint64_t count = part.count;
  const std::string round = cat(std::string_view(path.begin(), digits.begin()), "#", number / count, "#",
                                std::string_view(digits.end(), path.end()));
  return (hash_text(round) % count + number % count) % count == std::uint64_t(part.index);
}

Division choose_division(std::vector<std::string> inputs, WalkOptions options, int parts) {
  if (parts == 1) return Division::images;
  const bool can_be_read_twice = is_url(options.list.native()) || fs::is_regular_file(options.list);
  if (options.list == "-" || !can_be_read_twice) options.list.clear();
  options.wants_archive = [](const std::string&) { return false; };
  Walker walker(std::move(inputs), std::move(options));
  const std::uint64_t most_archives = std::max(min_archives_sampled, archives_sampled_a_part * parts);
  std::uint64_t archives = 0, files = 0, total = 0, largest = 0;
  while (archives < most_archives && files < most_files_sampled) {
    const std::optional<WalkEntry> entry = walker.next();
    if (!entry) break;
    if (entry->kind != WalkEntry::Kind::archive) {
      ++files;
      continue;
    }
    const std::uint64_t size = size_of(entry->name);
    ++archives;
    total += size;
    largest = std::max(largest, size);
  }
  return largest > 0 && total / parts >= min_archives_a_part * largest ? Division::archives : Division::images;
}

}  // namespace swaflow
