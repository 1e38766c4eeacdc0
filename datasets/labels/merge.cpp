#include <swaflow/datasets/labels/merge.hpp>

#include <queue>
#include <set>

#include <swaflow/core/settings.hpp>
#include <swaflow/datasets/division.hpp>
#include <swaflow/datasets/labels/record.hpp>
#include <swaflow/datasets/labels/video_columns.hpp>
#include <swaflow/datasets/part.hpp>
#include <swaflow/datasets/storage/file_type.hpp>
#include <swaflow/datasets/storage/path_text.hpp>

namespace swaflow {
namespace {

constexpr const char* advice = "Choose another --out, or add --overwrite.";
constexpr std::uint64_t images_between_progress = 1024;

Error edited(const fs::path& part) {
  return Error(part, " was edited or cut short after swaflow wrote it. Copy it again, or label it with --overwrite.");
}

Error unfinished(const fs::path& part) {
  return Error(part, " is unfinished. Wait for its 'swaflow label', or run that again.");
}

/// The record of a finished part, less what says which part it is.
std::pair<Json, Part> read_record(const fs::path& path) {
  if (!fs::exists(with_suffix(path, ".json")) || !fs::exists(with_suffix(path, ".journal"))) {
    throw Error(path, " lacks its .json or its .journal. Give files that 'swaflow label --part' wrote, with both.");
  }
  Json record = Json::parse(read_file(with_suffix(path, ".json")));
  if (!is_known_format(record)) throw Error(path, " is from another version of swaflow. Merge it with that one.");
  const auto part = Part::parse(record.at("settings").value(part_key, ""));
  if (!part) throw Error(path, " is not a part: it was labelled without --part. Leave it out.");
  if (record.at("finished") != true) throw unfinished(path);
  record["settings"].erase(part_key);
  return {std::move(record), *part};
}

void require_same_job(const fs::path& first_path, const Json& first, const fs::path& path, const Json& record) {
  if (const bool by_archive = record.at("settings").contains(division_key);
      by_archive != first.at("settings").contains(division_key)) {
    throw Error(by_archive ? path : first_path, " divides the job by archive, and ", by_archive ? first_path : path,
                " by image. Label those that divide by archive again, with --overwrite --set walk.divide=images.");
  }
  if (const auto changes = changed_settings(first, record); !changes.empty()) {
    throw Error(path, " was made in another way than ", first_path, ": ", summary(changes), ". Label them alike.");
  }
  if (record.at("listing") == first.at("listing")) return;
  const auto inputs = [](const Json& of) { return summary(of.at("inputs")); };
  if (record.at("inputs") != first.at("inputs")) {
    throw Error(path, " has other inputs (", inputs(record), ") than ", first_path, " (", inputs(first),
                "). Type them alike for every part.");
  }
  throw Error(first_path, " and ", path, " saw different files: ", first.at("listing").at("count"), " and ",
              record.at("listing").at("count"), " of them. Run each part again, which labels only what is new.");
}

/// A part's pieces, in order and checked.
class Cursor {
 public:
  /// Images that came after a finished run follow all of its, as they do when a single run is resumed.
  using Place = std::pair<int, std::uint64_t>;

  /// It starts at the first image.
  Cursor(const fs::path& path, const Json& record) : reader_(path), listing_(record.at("listing")) {
    if (!next()) throw unfinished(path);
    // An earlier version, with fewer parameters, may have begun the journal.
    if (!changed_settings(entry().at("origin"), record).empty()) throw edited(path);
    header_ = reader_.piece();
    has_video_ = has_video_columns(entry());
    if (header_.starts_with(byte_order_mark)) header_.erase(0, byte_order_mark.size());
    advance();
  }

  void advance() {
    bool finished = false;
    while (next()) {
      if (!entry().contains("finished")) {
        place_.second = entry().at("at");
        return;
      }
      ++place_.first;
      finished = entry().at("listing") == listing_;
    }
    if (!finished) throw unfinished(reader_.path());
    ended_ = true;
  }

  [[nodiscard]] const std::string& header() const { return header_; }
  [[nodiscard]] bool has_video() const { return has_video_; }
  [[nodiscard]] bool ended() const { return ended_; }
  [[nodiscard]] Place place() const { return place_; }
  [[nodiscard]] const Json& entry() const { return reader_.entry(); }
  [[nodiscard]] const LabelReader& reader() const { return reader_; }

 private:
  bool next() {
    const LabelReader::Result result = reader_.next();
    if (result != LabelReader::Result::piece && result != LabelReader::Result::end) throw edited(reader_.path());
    return result == LabelReader::Result::piece;
  }

  LabelReader reader_;
  Json listing_;
  std::string header_;
  bool has_video_ = false;
  Place place_{};
  bool ended_ = false;
};

bool has_only_ascii(const fs::path& part) {
  for (LabelReader reader(part); reader.next() == LabelReader::Result::piece;) {
    if (!is_ascii(reader.piece())) return false;
  }
  return true;
}

class Merger {
 public:
  explicit Merger(const LabelMergeOptions& options) : options_(options), out_(options.out) {}

  LabelResult run(const std::vector<fs::path>& parts) {
    open_parts(parts);
    check_format();
    LabelResult result{LabelStats(record_.at("model").at("classes")), {}, out_};
    claim_side_files(out_, options_.overwrite, result.warnings);
    const bool is_edited = look_at_output();
    LabelDraft draft(out_);
    interleave(draft, result.stats);

    if (!file_) file_.emplace(out_);
    if (is_edited) result.warnings.push_back(keep_edited(fs::is_symlink(out_) ? resolved(out_) : out_));
    // No moment has the new rows beside the old record.
    fs::remove(with_suffix(out_, ".json"));
    file_->replace(draft);
    record_.erase("listing");
    record_["rows"] = result.stats.statuses();
    record_["passed_over"] = skipped_;
    write_record(out_, record_);
    result.record = record_;
    return result;
  }

 private:
  void open_parts(const std::vector<fs::path>& paths) {
    std::vector<std::pair<fs::path, Part>> parts;
    for (const fs::path& path : label_files_among(paths)) {
      if (fs::exists(out_) && fs::exists(path) && fs::equivalent(path, out_))
        throw Error(out_, " is among the parts. Leave it out, or choose another --out.");
      try {
        parts.emplace_back(path, open_part(path));
      } catch (const Json::exception&) {
        throw Error(path, ": its .json or .journal was edited. Run its 'swaflow label' again.");
      }
    }
    require_every_part(parts);
    record_["settings"].erase(division_key);
    if (std::ranges::any_of(cursors_, &Cursor::has_video)) record_["format"] = video_format_version;
  }

  Part open_part(const fs::path& path) {
    auto [record, part] = read_record(path);
    if (cursors_.empty()) record_ = record;
    require_same_job(cursors_.empty() ? path : cursors_.front().reader().path(), record_, path, record);
    for (const auto& [kind, count] : record.at("passed_over").items()) skipped_[kind] += count.get<std::uint64_t>();
    record["settings"][part_key] = part.text();
    cursors_.emplace_back(path, record);
    return part;
  }

  /// A plain run goes by the name, so it could not resume a file that was named otherwise.
  void check_format() const {
    const std::string named = detail::extension_of(out_.native());
    const std::string format = cursors_.front().header().empty() ? ".jsonl" : ".csv";
    if (named != format || !out_.has_filename() || fs::is_other(out_) || fs::is_directory(out_)) {
      throw UsageError("--out cannot be ", out_, ". These parts need a file that ends in ", format, ".");
    }
  }

  [[nodiscard]] bool has_output() const { return fs::exists(out_) && !fs::is_empty(out_); }

  /// Takes its lock, and refuses early what can be. True if it is someone's own work, which must be kept.
  bool look_at_output() {
    if (fs::exists(with_suffix(out_, ".journal"))) file_.emplace(out_);
    if (!has_output()) return false;
    const std::optional<Json> before = LabelFile::origin_of(out_);
    const bool is_edited = !before || !file_->replay();
    if (options_.overwrite) return is_edited;
    if (is_edited) throw Error(out_, before ? " was edited after swaflow wrote it. " : " exists. ", advice);
    const auto changes = changed_settings(*before, record_);
    if (!changes.empty()) throw Error(out_, " was made in another way: ", summary(changes), ". ", advice);
    old_rows_.emplace(out_);
    return false;
  }

  /// The output's next rows, which the result must have too. Empty after the last.
  std::string next_old_rows() {
    while (old_rows_ && old_rows_->next() == LabelReader::Result::piece) {
      if (old_rows_->entry().contains("origin")) old_rows_have_video_ = has_video_columns(old_rows_->entry());
      if (old_rows_->entry().contains("input")) return with_all_columns(old_rows_->piece(), old_rows_have_video_);
    }
    old_rows_.reset();
    return {};
  }

  [[nodiscard]] Error other_rows() const { return Error(out_, " has other rows than these parts. ", advice); }

  /// Only the parts that have met a video have its columns.
  [[nodiscard]] std::string with_all_columns(const std::string& rows, bool has_video) const {
    if (has_video || !has_video_columns(record_)) return rows;
    return with_video_cells(rows, cursors_.front().header().empty());
  }

  [[nodiscard]] std::string header() const {
    std::string plain = cursors_.front().header();
    if (has_video_columns(record_) && !cursors_.front().has_video()) plain = with_video_names(plain);
    const auto is_plain = [](const Cursor& cursor) { return has_only_ascii(cursor.reader().path()); };
    return plain.empty() || std::ranges::all_of(cursors_, is_plain) ? plain : cat(byte_order_mark, plain);
  }

  void interleave(LabelDraft& draft, LabelStats& stats) {
    Json origin;
    for (const char* key : {"settings", at_default_key, "inputs"}) origin[key] = record_.value(key, Json::array());
    Json first = LabelFile::first_entry(origin);
    first["format"] = record_.at("format");
    draft.add(std::move(first), header());

    using Next = std::pair<Cursor::Place, Cursor*>;
    std::priority_queue<Next, std::vector<Next>, std::greater<>> queue;
    const auto enqueue = [&](Cursor& cursor) {
      if (!cursor.ended()) queue.emplace(cursor.place(), &cursor);
    };
    const std::uint64_t total = record_.at("listing").at("count");
    for (Cursor& cursor : cursors_) enqueue(cursor);
    while (!queue.empty()) {
      Cursor& cursor = *queue.top().second;
      queue.pop();
      const std::string rows = with_all_columns(cursor.reader().piece(), cursor.has_video());
      if (const std::string old = next_old_rows(); !old.empty() && old != rows) throw other_rows();
      draft.add(cursor.entry(), rows);
      stats.add_image(cursor.entry().at("rows"));
      if (stats.images() % images_between_progress == 0 && options_.on_progress) {
        options_.on_progress(stats.images(), std::max(stats.images(), total));
      }
      cursor.advance();
      enqueue(cursor);
    }
    if (!next_old_rows().empty()) throw other_rows();
    draft.add({{"finished", true}}, "");
  }

  const LabelMergeOptions& options_;
  const fs::path& out_;
  /// The first part's, which becomes the output's.
  Json record_;
  std::vector<Cursor> cursors_;
  std::map<std::string, std::uint64_t> skipped_;
  std::optional<LabelFile> file_;
  std::optional<LabelReader> old_rows_;
  bool old_rows_have_video_ = false;
};

}  // namespace

std::vector<fs::path> label_files_among(const std::vector<fs::path>& paths) {
  std::vector<fs::path> files;
  std::set<fs::path> implied;
  for (const fs::path& path : paths) {
    if (!fs::exists(path)) throw Error(path, ": there is no such file.");
    const bool is_kept = path.stem().extension().native().starts_with(".kept-");
    if (is_kept || detail::extension_of(path.native()).starts_with(".htm")) continue;
    const fs::path file = main_label_file(path);
    if (file == path) {
      files.push_back(file);
    } else {
      implied.insert(file);
    }
  }
  for (const fs::path& file : files) implied.erase(file);
  files.insert(files.end(), implied.begin(), implied.end());
  return files;
}

LabelResult merge_label_files(const std::vector<fs::path>& parts, const LabelMergeOptions& options) try {
  return Merger(options).run(parts);
} catch (const Json::exception& error) {
  throw Error("a part's .json or .journal was edited: ", error.what());
}

}  // namespace swaflow
