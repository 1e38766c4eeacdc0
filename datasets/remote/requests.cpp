#include <swaflow/datasets/remote/requests.hpp>

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <condition_variable>
#include <cstdlib>
#include <future>
#include <map>
#include <optional>
#include <random>
#include <thread>

#include <swaflow/core/install.hpp>
#include <swaflow/core/stop_scope.hpp>
#include <swaflow/core/url.hpp>

namespace swaflow::remote {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;
using Kind = RequestFailure::Kind;

constexpr double default_retry_seconds = 120;
/// A server that has never answered is more likely mistyped than restarting.
constexpr Seconds first_contact_patience = 2s;
constexpr Seconds first_pause = 100ms, longest_pause = 5s;
/// A web server's URL has this part of the patience, if the server answers for others.
constexpr double broken_url_patience = 0.1;
/// After a stop, a request has this long to end by itself.
constexpr auto stop_grace = 2s;
constexpr auto stop_poll = 50ms;

/// What is known of each server.
class Servers {
 public:
  /// Never destroyed, since a request may still be running as the process ends.
  static Servers& shared() {
    static auto* const servers = new Servers;
    return *servers;
  }

  struct State {
    /// The last URL that it answered for.
    std::string answered{};
    std::optional<Clock::time_point> failing_since{};
    Clock::time_point last_failure{};
  };

  /// A child would share its parent's connections, and lack the threads that renew credentials.
  void require_same_process() const {
    if (::getpid() != process_) throw Error("URLs cannot be read in a process forked from one that has read some.");
  }

  void add_answer(const std::string& url) {
    const std::lock_guard lock(mutex_);
    states_[std::string(origin_of(url))] = {.answered = url};
  }

  State add_failure(const std::string& url) {
    const auto now = Clock::now();
    const std::lock_guard lock(mutex_);
    State& state = states_[std::string(origin_of(url))];
    if (!state.failing_since || now - state.last_failure > stall_timeout + longest_pause) state.failing_since = now;
    state.last_failure = now;
    return state;
  }

 private:
  pid_t process_ = ::getpid();
  std::mutex mutex_;
  std::map<std::string, State> states_;
};

/// Neither a name lookup nor the SDK can be interrupted, so the attempt runs on a thread that can be left behind.
void run_until_stopped(const std::function<void()>& attempt, const std::stop_token& stop) {
  if (!stop.stop_possible()) return attempt();
  std::packaged_task<void()> task(attempt);
  std::future<void> done = task.get_future();
  std::thread(std::move(task)).detach();
  while (done.wait_for(stop_poll) == std::future_status::timeout) {
    if (stop.stop_requested() && done.wait_for(stop_grace) == std::future_status::timeout) throw WaitStopped();
  }
  done.get();
}

void sleep_for(Seconds time, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, time, [] { return false; });
  if (stop.stop_requested()) throw WaitStopped();
}

/// From half of the pause to all of it, so that many clients do not come back together.
Seconds with_jitter(Seconds pause) {
  std::random_device random;
  return pause * std::uniform_real_distribution(0.5, 1.0)(random);
}

BadItem bad_address(int cause, std::string_view detail) {
  return BadItem("unreadable", std::generic_category().message(cause), ".", detail.empty() ? "" : " ", detail);
}

BadItem bad_address(const RequestFailure& failure) {
  if (failure.kind == Kind::missing) return missing_object();
  if (failure.kind == Kind::forbidden) return bad_address(EACCES, failure.what());
  return bad_address(failure.kind == Kind::invalid ? EINVAL : ENXIO, failure.what());
}

/// Returns a failure that may pass, and throws any other.
std::optional<RequestFailure> attempt_once(const std::string& url, const std::function<void()>& attempt,
                                           const std::stop_token& stop) try {
  run_until_stopped(attempt, stop);
  Servers::shared().add_answer(url);
  return std::nullopt;
} catch (const RequestFailure& failure) {
  if (failure.kind == Kind::passing) return failure;
  if (failure.kind == Kind::lasting) throw Error(url, ": ", failure.what());
  if (failure.kind != Kind::invalid) Servers::shared().add_answer(url);
  throw bad_address(failure);
}

/// Whether a web server answers for this URL, if only that it is missing.
bool answers_for(const std::string& url, const std::stop_token& stop) try {
  return !attempt_once(url, [url] { http_get(url, 0, 1, 1); }, stop);
} catch (const BadItem&) {
  return true;
}

}  // namespace

S3& s3() {
#ifdef SWAFLOW_S3
  static S3* const module = reinterpret_cast<S3* (*)()>(module_symbol("s3", "swaflow_make_s3"))();
  return *module;
#else
  throw Error("this swaflow was built without s3://. Install aws-sdk-cpp, and build it with SWAFLOW_S3=ON.");
#endif
}

void retry(const std::string& url, const std::function<void()>& attempt) {
  Servers& servers = Servers::shared();
  servers.require_same_process();
  const std::stop_token stop = StopScope::token();
  std::optional<Clock::time_point> failing_since;
  bool serves_others = false;
  for (Seconds pause = first_pause;; pause = std::min(2 * pause, longest_pause)) {
    const std::optional<RequestFailure> failure = attempt_once(url, attempt, stop);
    if (!failure) return;
    const Servers::State server = servers.add_failure(url);
    if (!failing_since) failing_since = server.failing_since;
    const Seconds patience(number_variable("SWAFLOW_RETRY_SECONDS", default_retry_seconds));
    const bool is_expected_back = !server.answered.empty() || failure->retry_after > 0s;
    const Seconds left = (is_expected_back ? patience : first_contact_patience) - (Clock::now() - *failing_since);
    // Neither one dead host nor one broken URL may end a list of them.
    if (serves_others || (left <= 0s && !is_expected_back && !is_bucket_url(url))) throw bad_address(*failure);
    if (left <= 0s) throw Error(url, ": ", failure->what(), " Once the server answers, run the same command again.");
    sleep_for(std::min(left, std::max<Seconds>(with_jitter(pause), failure->retry_after)), stop);
    const bool may_be_broken = !is_bucket_url(url) && failure->retry_after == 0s && !server.answered.empty() &&
                               server.answered != url && left < (1 - broken_url_patience) * patience;
    serves_others = may_be_broken && answers_for(server.answered, stop);
  }
}

RangeReply get_range(const std::string& url, std::uint64_t offset, std::uint64_t count, std::uint64_t max_size) {
  if (is_bucket_url(url)) {
    // The SDK's libcurl would resolve these, and fetch another object, even from another bucket.
    if ((url + '/').find("/./") != std::string::npos || (url + '/').find("/../") != std::string::npos) {
      throw BadItem("unsupported", "A key with '.' or '..' as a folder cannot be read. Copy it to another name.");
    }
    return with_retries(url, [=] { return s3().get(url, offset, count); });
  }
  if (!url.starts_with("http://") && !url.starts_with("https://")) {
    throw BadItem("unsupported", "Only s3://, http:// and https:// addresses can be read.");
  }
  const std::string name = without_secrets(url);
  return with_retries(name, [=] { return http_get(name, offset, count, max_size); });
}

ListPage list_page(const ListRequest& request) {
  if (!is_bucket_url(request.prefix)) throw bad_address(ENOTDIR, "Only s3:// has folders.");
  return with_retries(request.prefix, [=] { return s3().list(request); });
}

ListPage list_all(ListRequest request) {
  ListPage all;
  do {
    ListPage page = list_page(request);
    std::ranges::move(page.objects, std::back_inserter(all.objects));
    std::ranges::move(page.folders, std::back_inserter(all.folders));
    request.token = page.next;
  } while (!request.token.empty());
  return all;
}

BadItem missing_object() { return bad_address(ENOENT, ""); }

bool is_missing(const BadItem& fault) { return std::string_view(fault.what()) == missing_object().what(); }

void in_parallel(std::size_t count, const std::function<void(std::size_t)>& work, std::size_t threads) {
  std::atomic<std::size_t> next = 0;
  const auto take_turns = [&, stop = StopScope::token()] {
    const StopScope scope(stop);
    try {
      for (std::size_t i = next++; i < count; i = next++) work(i);
    } catch (...) {
      next = count;
      throw;
    }
  };
  std::vector<std::future<void>> workers(std::min(count, threads));
  for (auto& worker : workers) worker = std::async(std::launch::async, take_turns);
  for (auto& worker : workers) worker.get();
}

double number_variable(const char* name, double fallback) {
  const char* text = std::getenv(name);
  if (text == nullptr || *text == 0) return fallback;
  char* end = nullptr;
  const double value = std::strtod(text, &end);
  if (*end != 0 || !std::isfinite(value) || value < 0) {
    throw UsageError(name, " cannot be '", text, "'. Expected: a number, 0 or more.");
  }
  return value;
}

}  // namespace swaflow::remote
