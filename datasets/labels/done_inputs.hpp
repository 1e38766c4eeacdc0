#pragma once

#include <deque>

#include <swaflow/datasets/storage/walker.hpp>

namespace swaflow {

/// Digests of an input's size and time. 0 is unknown.
struct FileFingerprint {
  std::uint32_t size = 0;
  std::uint32_t time = 0;

  static FileFingerprint of(const WalkEntry& entry);
  [[nodiscard]] bool is_known() const { return size != 0 || time != 0; }
  /// Also true if this is unknown.
  [[nodiscard]] bool matches(const WalkEntry& entry) const;
  bool operator==(const FileFingerprint&) const = default;
};

/// The inputs that earlier runs have done, in 24 bytes each, and what this run has found out about them.
class DoneInputs {
 public:
  enum class State : std::uint8_t { not_met, unchanged, missing, to_redo, redone, to_resume };
  struct Input {
    std::uint64_t key;
    FileFingerprint fingerprint;
    /// Of its rows.
    std::uint32_t checksum;
    /// Its failure may not last, so it is tried again.
    bool retry;
    /// It is a video whose last clips have no rows yet.
    bool unfinished = false;
    mutable State state = State::not_met;
  };
  /// Gives an input's size and time as they are now, or nothing if it cannot be reached.
  using Look = std::function<std::optional<WalkEntry>()>;

  /// Call `seal` after the last one. Of several with one key, the last counts.
  void add(const Input& input) { inputs_.push_back(input); }
  void seal();

  [[nodiscard]] const std::deque<Input>& all() const { return inputs_; }
  /// Null for an input that is new.
  [[nodiscard]] const Input* find(std::string_view name) const;
  /// It looks at an input only the first time, and so always gives the same answer. Safe from any thread.
  [[nodiscard]] bool is_done(std::string_view name, const Look& look) const;
  /// Once `is_done` has been asked: whether the input is unchanged and unfinished.
  [[nodiscard]] bool resumes(std::string_view name) const;
  /// Notes that the input has new rows. True only for the first of those, which replace the old.
  static bool mark_redone(const Input& input);

 private:
  std::deque<Input> inputs_;
};

}  // namespace swaflow
