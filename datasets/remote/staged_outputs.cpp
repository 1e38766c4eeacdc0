#include <swaflow/datasets/remote/staged_outputs.hpp>

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <ranges>
#include <thread>

#include <swaflow/core/stop_scope.hpp>
#include <swaflow/core/url.hpp>
#include <swaflow/datasets/remote/listing.hpp>
#include <swaflow/datasets/remote/staging_folder.hpp>

namespace swaflow {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;
using remote::StagingFolder;

/// Between these, the pause after a push is this fraction of the time so far.
constexpr Seconds shortest_pause = 1s, longest_pause = 60s;
constexpr double pause_fraction = 0.25;
/// An object cannot be appended to. Longer pauses keep what is sent again and again to this many bytes a second.
constexpr double resend_rate = 4 << 20;

/// An output's snapshot is no newer than those of the outputs that it refers to, and it is pushed after them.
std::uint64_t push_all(std::deque<StagingFolder>& folders) {
  std::deque<StagingFolder::Snapshot> snapshots;
  for (StagingFolder& folder : folders | std::views::reverse) snapshots.push_front(folder.take_snapshot());
  std::uint64_t replaced = 0;
  for (std::size_t i = 0; i < folders.size(); ++i) replaced += folders[i].push(snapshots[i]);
  return replaced;
}

/// Pushes from time to time, while it lives.
class BackgroundPush {
 public:
  BackgroundPush(std::deque<StagingFolder>& folders, StagedOutputs::Options options)
      : folders_(folders), options_(std::move(options)), thread_([this](const std::stop_token& end) { run(end); }) {}

  /// Lets the push that is under way end, and throws if an output was changed by someone else.
  void finish() {
    thread_.request_stop();
    thread_.join();
    if (conflict_) std::rethrow_exception(conflict_);
  }

 private:
  void run(const std::stop_token& end) {
    const StopScope scope(options_.stop.get_token());
    const auto began = Clock::now();
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::uint64_t replaced = 0;
    while (!conflict_) {
      const Seconds pause = std::clamp(Seconds(Clock::now() - began) * pause_fraction, shortest_pause, longest_pause);
      std::condition_variable_any().wait_for(lock, end, pause + Seconds(replaced / resend_rate), [] { return false; });
      if (end.stop_requested()) return;
      replaced = push(end);
    }
    options_.stop.request_stop();
  }

  std::uint64_t push(const std::stop_token& end) try {
    return push_all(folders_);
  } catch (const remote::OutputConflict&) {
    conflict_ = std::current_exception();
    return 0;
  } catch (const std::exception& error) {
    const bool is_ending = end.stop_requested() || options_.stop.stop_requested();
    if (options_.on_warning && !is_ending)
      options_.on_warning(cat("An upload failed, and will be retried: ", error.what()));
    return 0;
  }

  std::deque<StagingFolder>& folders_;
  StagedOutputs::Options options_;
  std::exception_ptr conflict_;
  std::jthread thread_;
};

}  // namespace

fs::path StagedOutputs::add(const fs::path& output) {
  if (!is_url(output.native())) return output;
  const std::string url = without_secrets(output);
  if (!is_bucket_url(url)) throw UsageError(url, " cannot be written. Give a local path or an s3:// address.");
  fs::path staged = StagingFolder::path_for(url);
  if (std::ranges::none_of(urls_, [&](const std::string& other) { return StagingFolder::path_for(other) == staged; })) {
    urls_.push_back(url);
  }
  return staged;
}

void StagedOutputs::require_outside(const std::string& input) const {
  for (const std::string& url : urls_) {
    if (!remote::as_folder(input).starts_with(remote::as_folder(url))) continue;
    throw UsageError("the output ", url, " would replace or hold the input ", input, ". Choose another output.");
  }
}

void StagedOutputs::run(const std::function<void()>& work, const Options& options) const {
  const StopScope scope(options.stop.get_token());
  if (urls_.empty()) return work();
  std::deque<StagingFolder> folders;
  for (const std::string& url : urls_) folders.emplace_back(url, urls_);

  BackgroundPush background(folders, options);
  std::exception_ptr failure;
  try {
    work();
  } catch (...) {
    failure = std::current_exception();
  }
  background.finish();
  try {
    push_all(folders);
  } catch (const remote::OutputConflict&) {
    throw;
  } catch (const Error&) {
    if (options.on_warning) {
      options.on_warning(
          "The latest work is not in the bucket yet. Run the same command on this machine to upload it.");
    }
    if (!failure) throw;
  }
  if (failure) std::rethrow_exception(failure);
  // Unfinished work resumes without a download.
  if (options.stop.stop_requested()) return;
  for (const StagingFolder& folder : folders) folder.clear();
}

}  // namespace swaflow
