#include <swaflow/datasets/labels/done_inputs.hpp>

#include <algorithm>
#include <atomic>

#include <swaflow/core/random.hpp>
#include <swaflow/datasets/storage/path_text.hpp>

namespace swaflow {
namespace {

using State = DoneInputs::State;

/// Time zones differ by multiples of this many nanoseconds.
constexpr std::int64_t quarter_hour = 900'000'000'000;

std::uint32_t digest(const auto& value) { return value ? static_cast<std::uint32_t>(scramble(*value)) | 1U : 0U; }

State state_of(const DoneInputs::Input& input, const DoneInputs::Look& look) {
  if (input.retry) return State::to_redo;
  const std::optional<WalkEntry> now = look();
  if (!now) return State::missing;
  if (!input.fingerprint.matches(*now)) return State::to_redo;
  return input.unfinished ? State::to_resume : State::unchanged;
}

}  // namespace

FileFingerprint FileFingerprint::of(const WalkEntry& entry) {
  std::optional<std::int64_t> time = entry.modified;
  if (time && entry.local_time) *time %= quarter_hour;
  return {digest(entry.size), digest(time)};
}

bool FileFingerprint::matches(const WalkEntry& entry) const {
  const FileFingerprint now = of(entry);
  // Journals of version 0.1 hold the whole of a local time. A member that is not read may not tell its size.
  const bool same_time = time == now.time || time == digest(entry.modified);
  return !is_known() || (same_time && (size == now.size || now.size == 0));
}

void DoneInputs::seal() {
  std::ranges::reverse(inputs_);
  std::ranges::stable_sort(inputs_, {}, &Input::key);
  inputs_.erase(std::ranges::unique(inputs_, {}, &Input::key).begin(), inputs_.end());
}

const DoneInputs::Input* DoneInputs::find(std::string_view name) const {
  const std::uint64_t key = hash_text(name);
  const auto found = std::ranges::lower_bound(inputs_, key, {}, &Input::key);
  return found != inputs_.end() && found->key == key ? &*found : nullptr;
}

bool DoneInputs::is_done(std::string_view name, const Look& look) const {
  const Input* input = find(name);
  if (input == nullptr) return false;
  const std::atomic_ref state(input->state);
  State not_met = State::not_met;
  if (state == not_met) state.compare_exchange_strong(not_met, state_of(*input, look));
  return state == State::unchanged || state == State::missing;
}

bool DoneInputs::resumes(std::string_view name) const {
  const Input* input = find(name);
  return input != nullptr && std::atomic_ref(input->state) == State::to_resume;
}

bool DoneInputs::mark_redone(const Input& input) {
  return std::atomic_ref(input.state).exchange(State::redone) != State::redone;
}

}  // namespace swaflow
