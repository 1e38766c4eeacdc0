#include <swaflow/pipeline/detail/executor.hpp>

#include <oneapi/tbb/flow_graph.h>
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/info.h>
#include <oneapi/tbb/task_arena.h>

#include <atomic>
#include <map>
#include <thread>
#include <variant>

#include <swaflow/pipeline/channel.hpp>
#include <swaflow/pipeline/detail/controller.hpp>
#include <swaflow/pipeline/serial_profiler.hpp>

namespace swaflow {
namespace {

namespace flow = tbb::flow;

/// Its body runs on the sender's thread. So messages stay in order, and a device thread gets its next job at once,
/// even while every TBB thread is busy. oneTBB does so only if neither the body nor `Message()` can throw.
template <class Message>
  requires std::is_nothrow_default_constructible_v<Message>
using Port = flow::function_node<Message, flow::continue_msg, flow::lightweight>;

/// What a stage broadcasts. Each reader takes its own run.
struct Results {
  const Stage* writer = nullptr;
  std::shared_ptr<std::vector<Run>> runs{};
};

/// `serial_time` is null unless the run is profiled.
void run_job(Job& job, SerialProfiler::Nanoseconds* serial_time) {
  using enum Job::Task;
  const bool is_one_at_a_time = !job.stage->execution.parallel && (job.task == accept || job.task == produce);
  const SerialProfiler::Scope scope(is_one_at_a_time || job.task == list ? serial_time : nullptr);
  job.run();
}

/// A stage's threads, behind an async_node. Grad mode and CUDA streams belong to a thread, and a serial TBB node is
/// not tied to one; and a thread that waits for storage must not be one of TBB's.
///
/// A job goes to the thread that finished last. So a light load keeps to a few threads, and the others never load
/// their copy of a model.
class OwnThreads {
 public:
  OwnThreads(flow::graph& graph, int count, SerialProfiler::Nanoseconds* serial_time)
      : serial_time_(serial_time), node_(graph, flow::unlimited, [this](Job* job, auto& gateway) noexcept {
          gateway.reserve_wait();
          take_idle().push(job);
        }) {
    while (std::ssize(threads_) < count) {
      Channel<Job*>& inbox = inboxes_.emplace_back(1);
      idle_.push_back(&inbox);
      threads_.emplace_back([this, &inbox](const std::stop_token& stop) { work(inbox, stop); });
    }
  }
  OwnThreads(const OwnThreads&) = delete;
  OwnThreads& operator=(const OwnThreads&) = delete;
  ~OwnThreads() {
    for (std::jthread& thread : threads_) thread.request_stop();
  }

  flow::async_node<Job*, Job*>& node() { return node_; }

 private:
  /// There is one, since the controller runs no more jobs than there are threads.
  Channel<Job*>& take_idle() {
    const std::lock_guard lock(mutex_);
    Channel<Job*>* inbox = idle_.back();
    idle_.pop_back();
    return *inbox;
  }

  void add_idle(Channel<Job*>& inbox) {
    const std::lock_guard lock(mutex_);
    idle_.push_back(&inbox);
  }

  void work(Channel<Job*>& inbox, const std::stop_token& stop) {
    while (const auto job = inbox.pop(stop)) {
      run_job(**job, serial_time_);
      add_idle(inbox);
      node_.gateway().try_put(*job);
      node_.gateway().release_wait();
    }
  }

  SerialProfiler::Nanoseconds* serial_time_;
  std::deque<Channel<Job*>> inboxes_;
  std::mutex mutex_;
  std::vector<Channel<Job*>*> idle_;
  flow::async_node<Job*, Job*> node_;
  std::vector<std::jthread> threads_;
};

/// One stage in the flow graph:
///
///     runs ──▶ input ports ─┐                ┌──▶ output ──▶ runs
///                           ├── controller ──┤
///     credit ◀──────────────┘    ▼      ▲    └─── credit ports ◀── credit
///                                 worker
///
/// The ports post events to a mailbox. The thread that finds the controller idle handles them, and no other waits.
class StageNode {
 public:
  using OnError = std::function<void(std::exception_ptr)>;

  StageNode(flow::graph& graph, Stage& stage, OnError on_error, SerialProfiler* profiler)
      : graph_(graph),
        stage_(stage),
        controller_(stage),
        on_error_(std::move(on_error)),
        serial_time_(profiler ? &profiler->counter(stage.name) : nullptr),
        output_(graph),
        finished_(graph, flow::unlimited, [this](Job* job) noexcept { return post(job); }) {
    if (stage.execution.own_threads > 0) {
      connect_worker(own_threads_.emplace(graph, stage.concurrency, serial_time_).node());
    } else {
      connect_worker(pooled_.emplace(graph, flow::unlimited, [this](Job* job) noexcept {
        run_job(*job, serial_time_);
        return job;
      }));
    }
  }

  /// Makes the next input's edge, and one that carries credit the other way.
  void read(StageNode& writer) {
    const std::size_t input = inputs_.size();
    const auto& outputs = writer.stage_.outputs;
    const std::size_t output = std::ranges::find(outputs, &stage_.inputs[input]) - outputs.begin();
    inputs_.emplace_back(graph_, flow::unlimited, [this, input, output](const Results& results) noexcept {
      return post(Arrival{input, results.writer, std::move(results.runs->at(output))});
    });
    writer.credit_ports_.emplace_back(graph_, flow::unlimited, [&writer, output](const Credit& credit) noexcept {
      return writer.post(Credited{output, credit});
    });
    flow::make_edge(writer.output_, inputs_.back());
    flow::make_edge(credit_outputs_.emplace_back(graph_), writer.credit_ports_.back());
  }

  void start() { post(std::monostate{}); }

  void add_to(Report& report) const {
    if (!controller_.is_done()) {
      throw Error("the graph stalled at '", stage_.name, "': branches that split and meet again are read at ",
                  "different rates. Give each branch its own source.");
    }
    controller_.add_to(report);
    for (const auto& [input, writer] : writers_) report.edges.push_back({writer->name, stage_.name});
  }

 private:
  struct Arrival {
    std::size_t input;
    const Stage* writer;
    Run run;
  };
  struct Credited {
    std::size_t output;
    Credit credit;
  };
  using Event = std::variant<std::monostate, Arrival, Credited, Job*>;

  void connect_worker(auto& worker) {
    worker_ = &worker;
    flow::make_edge(worker, finished_);
  }

  flow::continue_msg post(Event event) {
    std::unique_lock lock(mutex_);
    mailbox_.push_back(std::move(event));
    if (std::exchange(draining_, true)) return {};
    const SerialProfiler::Scope scope(serial_time_);
    while (!mailbox_.empty()) {
      events_.swap(mailbox_);
      lock.unlock();
      for (Event& next : events_) handle(next);
      events_.clear();
      carry_out(controller_.advance());
      lock.lock();
    }
    draining_ = false;
    return {};
  }

  void handle(Event& event) try {
    if (auto* arrival = std::get_if<Arrival>(&event)) {
      writers_[arrival->input] = arrival->writer;
      controller_.on_run(arrival->input, std::move(arrival->run));
    }
    if (const auto* credited = std::get_if<Credited>(&event)) controller_.on_credit(credited->output, credited->credit);
    if (Job** job = std::get_if<Job*>(&event)) controller_.on_finished(**job);
  } catch (...) {
    on_error_(std::current_exception());
  }

  /// From upstream to downstream: a TBB thread runs the job that it spawned last, which should be nearest the sink.
  void carry_out(Controller::Actions& actions) {
    for (std::size_t input = 0; input < actions.credits.size(); ++input) {
      const Credit& credit = actions.credits[input];
      if (credit.items > 0 || credit.closed) credit_outputs_[input].try_put(credit);
    }
    for (Job* job : std::views::reverse(actions.jobs)) worker_->try_put(job);
    for (std::vector<Run>& runs : actions.results) {
      output_.try_put({&stage_, std::make_shared<std::vector<Run>>(std::move(runs))});
    }
    actions.credits.clear();
    actions.jobs.clear();
    actions.results.clear();
  }

  flow::graph& graph_;
  const Stage& stage_;
  Controller controller_;
  OnError on_error_;
  SerialProfiler::Nanoseconds* serial_time_;
  /// For each input, the stage whose messages have reached it.
  std::map<std::size_t, const Stage*> writers_;

  std::mutex mutex_;
  std::vector<Event> mailbox_;
  bool draining_ = false;
  std::vector<Event> events_;

  std::deque<Port<Results>> inputs_;
  std::deque<flow::broadcast_node<Credit>> credit_outputs_;
  flow::broadcast_node<Results> output_;
  std::deque<Port<Credit>> credit_ports_;
  Port<Job*> finished_;
  std::optional<flow::function_node<Job*, Job*>> pooled_;
  std::optional<OwnThreads> own_threads_;
  flow::receiver<Job*>* worker_ = nullptr;
};

Report run_flow_graph(std::deque<Stage>& stages, SerialProfiler* profiler) {
  const auto began = Clock::now();
  std::atomic_flag has_failed;
  std::exception_ptr first_error;
  const auto on_error = [&](std::exception_ptr error) {
    if (!has_failed.test_and_set()) first_error = std::move(error);
    request_stop(stages);
  };

  flow::graph graph;
  std::deque<StageNode> nodes;
  std::map<const Stage*, StageNode*> node_of;
  for (Stage& stage : stages) {
    node_of[&stage] = &nodes.emplace_back(graph, stage, on_error, profiler);
    for (const Edge& edge : stage.inputs) nodes.back().read(*node_of.at(edge.from));
  }
  // Own threads may finish their first jobs before the other stages have started.
  graph.reserve_wait();
  for (StageNode& node : nodes) node.start();
  graph.release_wait();
  graph.wait_for_all();

  if (first_error) std::rethrow_exception(first_error);
  Report report{.seconds = std::chrono::duration<double>(Clock::now() - began).count()};
  for (const StageNode& node : nodes) node.add_to(report);
  return report;
}

}  // namespace

Report execute(std::deque<Stage>& stages, int threads) {
  std::optional<tbb::global_control> beyond_the_cores;
  if (threads > tbb::info::default_concurrency()) {
    beyond_the_cores.emplace(tbb::global_control::max_allowed_parallelism, threads);
  }
  SerialProfiler* profiler = SerialProfiler::current();
  return tbb::task_arena(threads).execute([&] { return run_flow_graph(stages, profiler); });
}

}  // namespace swaflow
