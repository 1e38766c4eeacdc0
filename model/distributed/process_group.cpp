#include <swaflow/model/distributed/process_group.hpp>

#include <future>
#include <iostream>
#include <thread>

// LibTorch has Gloo inside but not its headers. These are the types that its own header names.
namespace gloo {
class Context {
 public:
  void setTimeout(std::chrono::milliseconds timeout);  // NOLINT(readability-identifier-naming)
};
namespace transport {
class Device;
class UnboundBuffer;
}  // namespace transport
namespace rendezvous {
class Store {
 public:
  virtual ~Store();
  virtual void set(const std::string& key, const std::vector<char>& value) = 0;
  virtual std::vector<char> get(const std::string& key) = 0;
  virtual void wait(const std::vector<std::string>& keys) = 0;
  virtual void wait(const std::vector<std::string>& keys, const std::chrono::milliseconds& timeout) = 0;
};
}  // namespace rendezvous
}  // namespace gloo

#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>

#include <swaflow/core/error.hpp>
#include <swaflow/model/distributed/rendezvous.hpp>
#include <swaflow/model/runtime/cuda_runtime.hpp>
#include <swaflow/model/runtime/device.hpp>

namespace swaflow {
namespace {

using namespace std::chrono_literals;
using BackendPtr = c10::intrusive_ptr<c10d::Backend>;

/// Lets the rendezvous time out first, since it knows which rank is missing.
constexpr auto deadline_margin = 2s;
constexpr auto stop_poll_interval = 50ms;
constexpr auto heartbeat_interval = 200ms;
/// Gloo has no wait without a limit.
constexpr std::chrono::years watchdog_timeout{10};

at::Tensor view_of(std::span<std::byte> bytes) { return at::from_blob(bytes.data(), {std::ssize(bytes)}, at::kByte); }
at::Tensor view_of(std::string& text) { return view_of(std::as_writable_bytes(std::span(text))); }
std::vector<at::Tensor> flattened(const at::Tensor& dense) { return {dense.as_strided({dense.numel()}, {1})}; }

std::string first_line(const std::exception& error) {
  const std::string what = error.what();
  return what.substr(0, what.find('\n'));
}

/// Gloo reports its connections on standard output, and c10d logs each retry and failure with a stack trace. Those that
/// matter come back as exceptions.
class QuietConnection {
 public:
  QuietConnection() {
    if (std::getenv("TORCH_CPP_LOG_LEVEL") != nullptr) {
      c10::initLogging();
    } else {
      FLAGS_caffe2_log_level = c10::GLOG_FATAL;
    }
  }
  ~QuietConnection() { std::cout.rdbuf(output_); }

 private:
  std::streambuf* output_ = std::cout.rdbuf(nullptr);
};

}  // namespace

struct ProcessGroup::Backends {
  Backends(const Launch& launch, const RendezvousAddress& point, std::chrono::seconds limit)
      : timeout(limit), rendezvous(join_rendezvous(launch, point, limit)) {
    using Gloo = c10d::ProcessGroupGloo;
    const auto options = Gloo::Options::create(timeout);
    const char* names = std::getenv("GLOO_SOCKET_IFNAME");
    std::istringstream interfaces(names == nullptr ? "" : names);
    for (std::string name; std::getline(interfaces, name, ',');) {
      options->devices.push_back(Gloo::createDeviceForInterface(name));
    }
    if (options->devices.empty()) options->devices = {Gloo::createDeviceForHostname(rendezvous.own_address)};
    gloo = c10::make_intrusive<Gloo>(rendezvous.store, launch.rank, launch.size, options);
  }

  c10d::Backend& backend_for(const at::Tensor& tensor) {
    if (tensor.is_cpu()) return *gloo;
    if (is_nccl_aborted) throw rank_lost();
    if (!nccl) {
      nccl = cuda_runtime()->make_nccl(rendezvous.store, *gloo, timeout);
      start_watchdog();
    }
    return *nccl;
  }

  /// A kernel that waits for a lost rank never ends, and the host may be waiting for that kernel. So a thread waits for
  /// a message that the next rank never sends, and aborts NCCL when their connection closes or the thread is stopped.
  /// This rank then fails, which the one before it sees in turn.
  void start_watchdog() try {
    std::vector message{at::empty({1}, at::kByte)};
    const auto receive = gloo->recv(message, (gloo->getRank() + 1) % gloo->getSize(), /*tag=*/0);
    watchdog = std::jthread([this, receive](const std::stop_token& stop) {
      const std::stop_callback cancel(stop, [&] { receive->abort(); });
      try {
        receive->wait(watchdog_timeout);
      } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the group's next call reports it.
      }
      is_nccl_aborted = true;
      nccl->abort();
    });
  } catch (const std::exception&) {
    throw rank_lost();
  }

  /// Gloo reports its faults here. For NCCL, it is the device's stream that waits.
  void wait(const c10::intrusive_ptr<c10d::Work>& work) try { work->wait(); } catch (const std::exception&) {
    watchdog.request_stop();
    throw rank_lost();
  }

  [[nodiscard]] Error rank_lost() const {
    return Error("another rank has ended, or has not answered in ", timeout.count(), " s ('timeout').\n",
                 "The same command resumes from the last checkpoint.");
  }

  std::chrono::seconds timeout;
  Rendezvous rendezvous;
  BackendPtr gloo, nccl;
  std::atomic<bool> is_nccl_aborted = false;
  /// Last, so that NCCL is aborted before it is destroyed.
  std::jthread watchdog;
};

ProcessGroup::ProcessGroup(const Launch& launch, std::chrono::seconds timeout, const std::stop_token& stop)
    : launch_(launch) {
  if (size() == 1) return;
  const RendezvousAddress point = rendezvous_address();
  std::optional<QuietConnection> quiet;
  if (is_libtorch_tuned()) quiet.emplace();
  // c10d's connecting cannot be interrupted, and outlasts its own timeout. So it has a thread that can be left behind.
  std::packaged_task connect([=] { return std::make_unique<Backends>(launch, point, timeout); });
  auto connected = connect.get_future();
  std::thread(std::move(connect)).detach();
  const auto deadline = std::chrono::steady_clock::now() + timeout + deadline_margin;
  std::string cause = "rank 0 or another did not arrive";
  try {
    while (!stop.stop_requested() && std::chrono::steady_clock::now() < deadline) {
      if (connected.wait_for(stop_poll_interval) != std::future_status::ready) continue;
      backends_ = connected.get();
      return;
    }
  } catch (const Error&) {
    throw;
  } catch (const c10::DistError&) {  // NOLINT(bugprone-empty-catch): the store only ever says that it timed out.
  } catch (const std::exception& error) {
    cause = first_line(error);
  }
  throw Error("the ", size(), " ranks did not meet at ", point.host, ":", point.port, " in ", timeout.count(),
              " s: ", cause, ".\nCheck that each has started and can reach the others, or raise 'timeout'.");
}

ProcessGroup::~ProcessGroup() = default;

void ProcessGroup::all_gather_bytes(std::span<std::byte> parts) {
  if (size() == 1) return;
  at::Tensor all = view_of(parts);
  at::Tensor own = all.chunk(size())[rank()].clone();
  backends_->wait(backends_->gloo->_allgather_base(all, own));
}

std::string ProcessGroup::broadcast(std::string text, int from) {
  text.resize(all_gather(text.size())[from]);
  if (size() == 1 || text.empty()) return text;
  std::vector bytes{view_of(text)};
  backends_->wait(backends_->gloo->broadcast(bytes, {.rootRank = from}));
  return text;
}

std::vector<std::string> ProcessGroup::gather(std::string text) {
  if (size() == 1) return {std::move(text)};
  const std::vector<std::size_t> lengths = all_gather(text.size());
  text.resize(std::ranges::max(lengths) + 1);
  std::vector texts(rank() == 0 ? size() : 0, text);
  std::vector<std::vector<at::Tensor>> all(rank() == 0 ? 1 : 0);
  for (std::string& one : texts) all.front().push_back(view_of(one));
  std::vector own{view_of(text)};
  backends_->wait(backends_->gloo->gather(all, own));
  for (std::size_t i = 0; i < texts.size(); ++i) texts[i].resize(lengths[i]);
  return texts;
}

void ProcessGroup::run_then_barrier(const std::function<void()>& work) {
  if (size() == 1) return work();
  enum class Status : std::uint8_t { busy, done, failed };
  std::promise<Status> outcome;
  // Each round is a heartbeat, so the timeout only catches a rank that has ended or been stopped.
  auto rounds = std::async(std::launch::async, [&, known = outcome.get_future().share()] {
    std::vector all{Status::busy};
    while (std::ranges::count(all, Status::busy) > 0) {
      const bool ready = known.wait_for(heartbeat_interval) == std::future_status::ready;
      all = all_gather(ready ? known.get() : Status::busy);
    }
    return static_cast<int>(std::ranges::find(all, Status::failed) - all.begin());
  });

  std::exception_ptr own;
  std::string message = "an exception of unknown type";
  try {
    work();
  } catch (const std::exception& error) {
    own = std::current_exception();
    message = first_line(error);
  } catch (...) {
    own = std::current_exception();
  }
  outcome.set_value(own ? Status::failed : Status::done);
  const int failed = rounds.get();
  if (failed == size()) return;
  message = broadcast(message, failed);
  if (own) std::rethrow_exception(own);
  throw Error("rank ", failed, " has failed: ", message);
}

void ProcessGroup::broadcast(const at::Tensor& tensor) try {
  std::vector row = flattened(tensor);
  backends_->wait(backends_->backend_for(tensor).broadcast(row));
} catch (const c10::DistBackendError& error) {
  // NCCL connects on first use, which is here.
  throw Error(first_line(error), "\nEach rank needs a GPU of its own. NCCL_DEBUG=WARN says more.");
}

std::function<void()> ProcessGroup::all_reduce_async(const at::Tensor& tensor) try {
  std::vector row = flattened(tensor);
  return [this, work = backends_->backend_for(tensor).allreduce(row)] { backends_->wait(work); };
} catch (const c10::DistBackendError&) {
  if (backends_->is_nccl_aborted) throw backends_->rank_lost();
  throw;
}

}  // namespace swaflow
