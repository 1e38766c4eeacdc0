#pragma once

#include <chrono>

#include <swaflow/datasets/labels/compact.hpp>
#include <swaflow/datasets/labels/done_inputs.hpp>
#include <swaflow/datasets/labels/stats.hpp>

namespace swaflow {

struct LabelStoreOptions {
  /// A stream, such as "-", gets the rows and nothing else.
  fs::path out = "-";
  RowFormat format{};
  /// All that decides the rows: "settings", an object of strings, and the list of "inputs".
  Json origin = Json::object({{"settings", Json::object()}, {"inputs", Json::array()}});
  /// Settings that an earlier run may have recorded, and that do not matter.
  std::vector<std::string> ignored_settings{};
  /// More keys for NAME.json.
  Json description = Json::object();
  bool overwrite = false;
  /// The rows of inputs that this run does not meet are outdated. Otherwise they stay.
  bool drop_unmet = false;
  /// Asked before a stream's CSV header, which cannot gain a video's columns later.
  std::function<bool()> expects_video{};
};

/// A video's rows are written clip by clip, so that a run can resume inside it.
struct ClipEnd {
  std::uint64_t number = 0;
  /// The state of the tracks, from which the next clip goes on. Nothing after the last clip.
  std::optional<std::string> tracks{};
};

/// Writes a label file, or resumes it. Inputs that have changed, or that failed for a reason outside them, are not
/// done, and their new rows replace the old.
///
///     LabelStore store({.out = "faces.csv", .format = {.classes = classes}});
///     for (WalkEntry& photo : photos) {
///       if (store.is_done(photo.name, [&] { return stat_entry(photo) ? std::optional(photo) : std::nullopt; }))
///       continue; for (const LabelRow& row : label(read_entry(photo))) store.add_row(row); store.end_input(photo.name,
///       FileFingerprint::of(photo));
///     }
///     store.finish();
class LabelStore {
 public:
  /// Takes the lock, and refuses a file that was edited or made in another way. Old rows are untouched until the first
  /// input ends.
  explicit LabelStore(LabelStoreOptions options);

  /// The detector with which the file at `out` was begun, if it has been.
  static std::optional<std::string> detector_of(const fs::path& out);

  [[nodiscard]] bool resumes() const { return resumes_; }
  [[nodiscard]] std::uint64_t images() const { return result_.stats.images(); }
  [[nodiscard]] const LabelStats& stats() const { return result_.stats; }
  /// Safe from any thread.
  [[nodiscard]] bool is_done(std::string_view name, const DoneInputs::Look& look) const {
    return done_.is_done(name, look);
  }

  /// Once `is_done` has been asked about a video: the last clip that earlier runs have written, if this run goes on
  /// from there. Safe from any thread.
  [[nodiscard]] const ClipEnd* last_clip_of(std::string_view name) const;

  void add_row(const LabelRow& row);
  /// The rows since the last call are all of this input's, or of its `clip`. A part gives its `position` among the
  /// whole job's inputs.
  void end_input(const std::string& name, FileFingerprint fingerprint, std::optional<std::uint64_t> position = {},
                 const std::optional<ClipEnd>& clip = {});
  /// Makes the inputs that have ended durable. `end_input` does that too, a few times a second.
  void commit();
  /// `totals` are more keys for NAME.json. A part needs "listing" among them.
  LabelResult finish(const Json& totals = Json::object());

 private:
  void open_file();
  [[nodiscard]] std::vector<std::string> changes_since(Json before) const;
  void load(const LabelReader& reader);
  [[nodiscard]] bool is_retry(const LabelReader& reader) const;
  [[nodiscard]] bool is_obsolete(const DoneInputs::Input& input) const;
  void begin();
  void allow_video_rows();
  void write_to_stream(std::string_view text) const;
  void remove_superseded();
  void warn_of_removed();

  LabelStoreOptions options_;
  LabelResult result_;
  std::optional<File> stream_;
  std::optional<LabelFile> file_;
  bool resumes_ = false;
  bool begun_ = false;
  bool has_byte_order_mark_ = false;
  bool is_ascii_ = true;
  bool warned_of_header_ = false;
  DoneInputs done_;
  /// Of the unfinished videos, by the hashes of their names.
  std::unordered_map<std::uint64_t, ClipEnd> last_clips_;
  std::unordered_set<std::uint64_t> replaced_;
  std::chrono::steady_clock::time_point next_commit_;
  /// Of the input that has yet to end.
  std::string rows_;
  Json summaries_ = Json::array();
};

}  // namespace swaflow
