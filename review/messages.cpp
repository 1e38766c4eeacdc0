#include <swaflow/review/messages.hpp>

#include <algorithm>
#include <charconv>
#include <set>

#include <swaflow/core/error.hpp>
#include <swaflow/datasets/storage/path_text.hpp>
#include <swaflow/datasets/tables/csv.hpp>
#include <swaflow/review/order.hpp>

namespace swaflow::review::messages {
namespace {

namespace json = boost::json;

constexpr std::size_t largest_page = 500, most_folders = 200, most_differences = 12;
// In the order of their enumerations.
constexpr std::array verdicts{"unreviewed", "confirmed", "corrected", "added", "rejected"};
constexpr std::array<std::string_view, 4> orders{"suggested", "least_certain", "most_certain", "path"};
constexpr std::array<std::string_view, 7> shows{"faces",       "status",     "likely_wrong", "near_copies",
                                                "differences", "everything", "track"};

int place_in(const auto& names, std::string_view name) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) throw UsageError("there is no choice '", escape_bytes(name), "'.");
  return int(found - names.begin());
}

json::value class_name(const std::vector<std::string>& classes, int label) {
  return label == no_class ? json::value() : json::value(escape_bytes(classes[label]));
}

std::string file_name(const fs::path& path) { return escape_bytes(resolved(path).filename().native()); }

json::object face_message(const Review& review, const Search& search, FaceId id) {
  const FaceTable& table = review.table();
  const ReviewedFace face = review.face(id);
  const Face& row = face.row;
  json::object message{{"id", id},
                       {"photo", row.photo},
                       {"path", table.photos[row.photo]},
                       {"listed", review.is_listed(id)},
                       {"rotation", face.rotation},
                       {"status", table.statuses[row.status]},
                       {"error", table.errors[row.error]},
                       {"verdict", verdicts[std::size_t(face.verdict)]},
                       {"label", class_name(table.classes, face.label)},
                       {"given", class_name(table.classes, row.label)},
                       {"hasPhoto", table.has_photo(row)},
                       {"copies", row.copies}};
  if (!face.box.empty()) message["box"] = {face.box.x, face.box.y, face.box.width, face.box.height};
  if (row.track >= 0) message["track"] = row.track;
  if (row.confidence) message["confidence"] = *row.confidence;
  if (row.is_stored()) message["split"] = escape_bytes(table.stores[row.store].path.filename().native());
  json::array& guesses = message["guesses"].emplace_array();
  for (const Guess& guess : row.guesses) {
    if (guess.label != no_class)
      guesses.push_back({{"label", class_name(table.classes, guess.label)}, {"probability", guess.probability}});
  }
  const auto& comparison = search.comparison;
  if (comparison && id < comparison->guesses.size() && comparison->guesses[id].label != no_class) {
    const Guess& other = comparison->guesses[id];
    message["other"] = {{"label", class_name(comparison->classes, other.label)}, {"probability", other.probability}};
  }
  return message;
}

/// The folders with the most photos, each with those above it.
json::array largest_folders(const FaceTable& table) {
  std::unordered_map<std::string_view, std::size_t> counts;
  for (const std::string_view photo : table.photos) ++counts[folder_name(photo)];
  std::vector<std::pair<std::string_view, std::size_t>> largest(std::min(counts.size(), most_folders));
  std::partial_sort_copy(counts.begin(), counts.end(), largest.begin(), largest.end(),
                         [](const auto& first, const auto& second) { return first.second > second.second; });
  std::set<std::string_view> folders;
  for (const auto& [folder, count] : largest) {
    for (auto above = folder; above.size() > 1; above = folder_name(above.substr(0, above.size() - 1)))
      folders.insert(above);
  }
  json::array names(folders.begin(), folders.end());
  return names;
}

json::object comparison_message(const Review& review, const Comparison& comparison) {
  std::multimap<std::uint64_t, std::pair<int, int>, std::greater<>> by_count;
  std::uint64_t differing = 0;
  for (const auto& [labels, count] : comparison.differences) {
    by_count.emplace(count, labels);
    differing += count;
  }
  json::array differences;
  for (const auto& [count, labels] : by_count | std::views::take(most_differences)) {
    differences.push_back({{"from", class_name(comparison.classes, labels.first)},
                           {"to", class_name(comparison.classes, labels.second)},
                           {"key", cat(labels.first, "-", labels.second)},
                           {"count", count}});
  }
  std::size_t reviewed = 0;
  std::size_t ours_right = 0;
  std::size_t theirs_right = 0;
  for (const FaceId id : std::views::keys(review.corrections())) {
    const ReviewedFace face = review.face(id);
    if (face.label == no_class || id >= comparison.guesses.size() || comparison.guesses[id].label == no_class) continue;
    ++reviewed;
    ours_right += face.row.label == face.label;
    theirs_right += comparison.classes[comparison.guesses[id].label] == review.table().classes[face.label];
  }
  return {{"name", file_name(comparison.other)},
          {"compared", comparison.compared},
          {"differing", differing},
          {"differences", differences},
          {"reviewed", reviewed},
          {"oursRight", ours_right},
          {"theirsRight", theirs_right}};
}

}  // namespace

std::size_t whole_number(std::string_view text) {
  std::uint32_t value = 0;
  const auto [end, failure] = std::from_chars(text.begin(), text.end(), value);
  if (failure != std::errc{} || end != text.end())
    throw UsageError("'", escape_bytes(text), "' is not a whole number.");
  return value;
}

Query query_of(const Request& request, const FaceTable& table) {
  Query query;
  for (const auto& [key, value] : request.query) {
    if (key == "order") query.order = Query::Order(place_in(orders, value));
    if (key == "show") query.show = Query::Show(place_in(shows, value));
    if (key == "status") query.status = place_in(table.statuses, value);
    if (key == "label") query.label = place_in(table.classes, unescape_path(value));
    if (key == "reviewed") query.reviewed = value == "yes";
    if (key == "from") query.confidence_from = parse_number(value);
    if (key == "below") query.confidence_below = parse_number(value);
    if (key == "face") query.face = whole_number(value);
    if (key == "path") query.path = value;
    if (key == "start") query.start = whole_number(value);
    if (key == "count") query.count = std::min(whole_number(value), largest_page);
    if (key == "difference") {
      const std::size_t dash = value.find('-');
      query.difference.emplace(whole_number(value.substr(0, dash)), whole_number(value.substr(dash + 1)));
    }
  }
  return query;
}

json::array faces(const Review& review, const Search& search, const std::vector<FaceId>& ids) {
  json::array all;
  for (const FaceId id : ids) all.push_back(face_message(review, search, id));
  return all;
}

json::object source(const Review& review) {
  const FaceTable& table = review.table();
  std::vector<std::size_t> of_status(table.statuses.size());
  std::size_t likely_wrong = 0;
  std::size_t near_copies = 0;
  for (const Face& face : std::span(table.faces).first(table.first_faces.back())) {
    ++of_status[face.status];
    likely_wrong += is_likely_wrong(face);
    near_copies += face.copies > 0;
  }
  json::object statuses;
  for (std::size_t i = 0; i < of_status.size(); ++i) {
    if (i == 0 || of_status[i] > 0) statuses[table.statuses[i]] = of_status[i];
  }
  return {{"name", file_name(table.source)},  {"corrections", file_name(review.corrections_path())},
          {"isDataSet", table.is_data_set},   {"statuses", statuses},
          {"likelyWrong", likely_wrong},      {"nearCopies", near_copies},
          {"folders", largest_folders(table)}};
}

json::object progress(const Review& review, const Search& search) {
  const FaceTable& table = review.table();
  std::vector<std::array<std::size_t, verdicts.size()>> counts(table.classes.size());
  std::size_t rejected = 0;
  for (const FaceId id : std::views::keys(review.corrections())) {
    const ReviewedFace face = review.face(id);
    ++(face.label == no_class ? rejected : counts[face.label][std::size_t(face.verdict)]);
  }
  json::array classes;
  for (int label = 0; label < std::ssize(counts); ++label) {
    json::object entry{{"name", class_name(table.classes, label)}};
    for (const Verdict verdict : {Verdict::confirmed, Verdict::corrected, Verdict::added}) {
      entry[verdicts[std::size_t(verdict)]] = counts[label][std::size_t(verdict)];
    }
    classes.push_back(std::move(entry));
  }
  json::array warnings;
  for (const std::string& warning : table.warnings) warnings.emplace_back(escape_bytes(warning));
  json::object message{{"classes", classes},
                       {"reviewed", review.corrections().size()},
                       {"rejected", rejected},
                       {"elsewhere", review.other_corrections().size()},
                       {"warnings", warnings}};
  if (search.comparison) message["comparison"] = comparison_message(review, *search.comparison);
  return message;
}

}  // namespace swaflow::review::messages
