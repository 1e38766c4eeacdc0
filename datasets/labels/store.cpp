#include <swaflow/datasets/labels/store.hpp>

#include <fcntl.h>

#include <set>

#include <swaflow/core/outputs.hpp>
#include <swaflow/core/settings.hpp>
#include <swaflow/datasets/labels/record.hpp>
#include <swaflow/datasets/labels/video_columns.hpp>
#include <swaflow/datasets/part.hpp>
#include <swaflow/datasets/storage/path_text.hpp>

namespace swaflow {
namespace {

using Clock = std::chrono::steady_clock;
using State = DoneInputs::State;

constexpr std::chrono::milliseconds commit_interval{200};
/// On a disk that is slow to sync, commits are this many times their own duration apart.
constexpr int work_per_commit = 10;

FileFingerprint fingerprint_in(const Json& entry) { return {entry.at("stamp").at(0), entry.at("stamp").at(1)}; }

}  // namespace

LabelStore::LabelStore(LabelStoreOptions options)
    : options_(std::move(options)), result_{LabelStats(options_.format.classes), marked_record(options_.description)} {
  result_.record.update(options_.origin);
  if (!is_stream(options_.out)) {
    open_file();
  } else if (options_.out != "-" && options_.out != "/dev/stdout") {
    stream_.emplace(options_.out, O_WRONLY);
  }
}

std::optional<std::string> LabelStore::detector_of(const fs::path& out) {
  const std::optional<Json> origin = fs::is_regular_file(out) ? LabelFile::origin_of(out) : std::nullopt;
  if (!origin || !origin->at("settings").contains("detector")) return {};
  return origin->at("settings").at("detector");
}

void LabelStore::open_file() {
  const fs::path& out = options_.out;
  result_.out = out;
  if (fs::is_directory(out)) throw Error(out, " is a folder. Give a file's name, such as faces.csv.");
  const auto foreign = [&] {
    return Error(out, " exists, and has no journal from this version of swaflow. ", overwrite_advice, " and keep it.");
  };
  const bool has_journal = fs::exists(with_suffix(out, ".journal"));
  if (!options_.overwrite && !has_journal && fs::exists(out) && !fs::is_empty(out)) throw foreign();
  claim_side_files(out, options_.overwrite, result_.warnings);
  file_.emplace(out);
  if (options_.overwrite) return;

  const std::optional<Json> before = LabelFile::origin_of(out);
  if (!file_->has_content()) {
    // Even a part without rows is resumed, since merge puts what is added after the rows of each finished run.
    const bool is_same_part =
        options_.origin.at("settings").contains(part_key) && before && changes_since(*before).empty();
    if (!is_same_part || !file_->replay() || !file_->finished()) return;
  }
  if (!before) throw foreign();
  if (const auto changes = changes_since(*before); !changes.empty()) {
    throw Error(out, " was made in another way: ", summary(changes), ". ", overwrite_advice, ".");
  }
  if (!file_->replay([&](const LabelReader& reader) { load(reader); })) {
    throw Error(out, " was edited after swaflow wrote it. ", overwrite_advice, " and keep it.");
  }
  done_.seal();
  resumes_ = true;
}

/// A shell's pattern gives other inputs when photos have been added or deleted, and that is no change.
std::vector<std::string> LabelStore::changes_since(Json before) const {
  for (const std::string& key : options_.ignored_settings) before.at("settings").erase(key);
  std::vector<std::string> changes = changed_settings(before, options_.origin);
  const auto inputs = options_.origin.at("inputs").get<std::set<std::string>>();
  const auto earlier = before.at("inputs").get<std::vector<std::string>>();
  const bool some_remain =
      std::ranges::any_of(earlier, [&](const std::string& input) { return inputs.contains(input); });
  for (const std::string& input : earlier) {
    if (inputs.contains(input)) continue;
    WalkEntry left_out{.name = unescape_path(input)};
    if (!some_remain || stat_entry(left_out)) changes.push_back(cat(input, " was among the inputs"));
  }
  return changes;
}

void LabelStore::load(const LabelReader& reader) {
  const Json& entry = reader.entry();
  if (entry.contains("origin")) {
    has_byte_order_mark_ = reader.piece().starts_with(byte_order_mark);
    options_.format.video = has_video_columns(entry);
    result_.record["format"] = entry.at("format");
  }
  is_ascii_ = is_ascii_ && is_ascii(reader.piece());
  if (!entry.contains("input")) return;
  const std::uint64_t key = hash_text(input_in(entry));
  const bool retry = is_retry(reader);
  done_.add({key, fingerprint_in(entry), static_cast<std::uint32_t>(entry.at("sum").get<std::uint64_t>()), retry,
             entry.contains("tracks")});
  last_clips_.erase(key);
  if (entry.contains("tracks")) last_clips_[key] = {entry.at("clip"), entry.at("tracks").get<std::string>()};
  if (entry.contains("replaces")) replaced_.insert(key);
  if (!retry) result_.stats.add_image(entry.at("rows"));
}

/// A failure without a fingerprint, such as a member of an archive that was still being copied, may end unseen.
bool LabelStore::is_retry(const LabelReader& reader) const {
  return std::ranges::any_of(reader.entry().at("rows"), [&](const Json& row) {
    const std::string& status = LabelStats::status_in(row);
    if (!is_failure(status)) return false;
    return !fingerprint_in(reader.entry()).is_known() || options_.format.has_transient_failure(reader.piece(), status);
  });
}

bool LabelStore::is_obsolete(const DoneInputs::Input& input) const {
  return input.state == State::to_redo || (input.state == State::not_met && (input.retry || options_.drop_unmet));
}

const ClipEnd* LabelStore::last_clip_of(std::string_view name) const {
  return done_.resumes(name) ? &last_clips_.at(hash_text(name)) : nullptr;
}

void LabelStore::begin() {
  if (std::exchange(begun_, true)) return;
  RowFormat& format = options_.format;
  if (!file_ && !format.json && !format.video) format.video = options_.expects_video && options_.expects_video();
  const std::string header = format.header();
  is_ascii_ = is_ascii_ && is_ascii(header);
  if (!file_) return write_to_stream(header);
  result_.record["finished"] = false;
  write_record(options_.out, result_.record);
  if (resumes_) return file_->resume();
  if (file_->has_content() && !(LabelFile::origin_of(options_.out) && file_->replay())) {
    result_.warnings.push_back(keep_edited(options_.out));
  }
  file_->start(options_.origin, header);
}

void LabelStore::write_to_stream(std::string_view text) const {
  if (stream_) return stream_->write(text);
  write_standard_output(text);
}

void LabelStore::allow_video_rows() {
  if (file_) {
    begin();
    add_video_columns(*file_, options_.format.json);
    rows_ = with_video_cells(rows_, options_.format.json);
    result_.record["format"] = video_format_version;
  } else if (begun_ && !options_.format.json) {
    if (std::exchange(warned_of_header_, true)) return;
    result_.warnings.emplace_back(
        "A video came after the header had been printed, so its times are in the column 'path', and it has no tracks. "
        "Use --out or --format jsonl to get both columns.");
    return;
  }
  options_.format.video = true;
}

void LabelStore::add_row(const LabelRow& row) {
  if (!options_.format.video && split_frame(row.record.name).time) allow_video_rows();
  summaries_.push_back(result_.stats.summarize(row));
  result_.stats.add_row(summaries_.back());
  rows_ += options_.format.line(row);
  if (file_) return;
  begin();
  write_to_stream(std::exchange(rows_, {}));
}

void LabelStore::end_input(const std::string& name, FileFingerprint fingerprint, std::optional<std::uint64_t> position,
                           const std::optional<ClipEnd>& clip) {
  Json summaries = std::exchange(summaries_, Json::array());
  result_.stats.count_image(summaries);
  const std::string rows = std::exchange(rows_, {});
  if (!file_) return;
  begin();
  Json entry{
      {"input", journal_name(name)}, {"stamp", {fingerprint.size, fingerprint.time}}, {"rows", std::move(summaries)}};
  if (position) entry["at"] = *position;
  if (clip) entry["clip"] = clip->number;
  if (clip && clip->tracks) entry["tracks"] = *clip->tracks;
  const DoneInputs::Input* old = done_.resumes(name) ? nullptr : done_.find(name);
  if (old && DoneInputs::mark_redone(*old)) {
    if (!clip && old->fingerprint == fingerprint && old->checksum == static_cast<std::uint32_t>(hash_text(rows)))
      return;
    entry["replaces"] = true;
    replaced_.insert(old->key);
  }
  is_ascii_ = is_ascii_ && is_ascii(rows);
  file_->append(std::move(entry), rows);

  const auto began = Clock::now();
  if (began < next_commit_) return;
  file_->commit();
  next_commit_ = began + std::max<Clock::duration>(commit_interval, work_per_commit * (Clock::now() - began));
}

void LabelStore::commit() {
  if (file_) file_->commit();
}

LabelResult LabelStore::finish(const Json& totals) {
  begin();
  if (file_) {
    file_->commit();
    remove_superseded();
    warn_of_removed();
    file_->finish(totals.value("listing", Json()));
  }
  result_.record.update(totals);
  result_.record["finished"] = true;
  result_.record["rows"] = result_.stats.statuses();
  if (file_) write_record(options_.out, result_.record);
  return result_;
}

void LabelStore::remove_superseded() {
  const bool has_obsolete = std::ranges::any_of(done_.all(), [&](const auto& input) { return is_obsolete(input); });
  const bool lacks_mark = !options_.format.json && !is_ascii_ && !has_byte_order_mark_;
  if (replaced_.empty() && !has_obsolete && !lacks_mark) return;
  const auto is_obsolete_name = [&](const std::string& name) {
    const DoneInputs::Input* input = done_.find(name);
    return input != nullptr && is_obsolete(*input);
  };
  const OutdatedRows outdated =
      compact(*file_, {replaced_, is_obsolete_name, [&](const LabelReader& reader) { return is_retry(reader); }});
  if (outdated.inputs.count > 0) {
    result_.warnings.push_back(cat("Changed since being labelled ", outdated.inputs.text(),
                                   ". They were labelled again, and their old rows are in ",
                                   escape_bytes(outdated.kept.native()), "."));
  }
  result_.stats = LabelStats(options_.format.classes);
  file_->replay([&](const LabelReader& reader) {
    if (reader.entry().contains("input")) result_.stats.add_image(reader.entry().at("rows"));
  });
}

void LabelStore::warn_of_removed() {
  const auto is_removed = [&](const DoneInputs::Input& input) {
    return input.state == State::missing || (input.state == State::not_met && !is_obsolete(input));
  };
  if (std::ranges::none_of(done_.all(), is_removed)) return;
  // Only hashes of the names are in memory.
  NameSample removed;
  for (LabelReader reader(options_.out); reader.next_entry();) {
    if (!reader.entry().contains("input") || reader.entry().value("clip", 0) > 0) continue;
    const std::string name = input_in(reader.entry());
    if (const DoneInputs::Input* input = done_.find(name); input && is_removed(*input)) removed.add(name);
  }
  result_.warnings.push_back(
      cat("Removed or left out since being labelled ", removed.text(), ". Their rows stay; --overwrite starts again."));
}

}  // namespace swaflow
