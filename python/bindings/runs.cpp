#include <oneapi/tbb/info.h>

#include <future>
#include <thread>

#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>

#include <swaflow/core/launcher.hpp>
#include <swaflow/nodes/placeholders.hpp>
#include <swaflow/nodes/recipes/stage_outputs.hpp>
#include <swaflow/nodes/transforms/batches.hpp>
#include <swaflow/nodes/transforms/distributed_batch.hpp>
#include <swaflow/pipeline/spec.hpp>

#include "bindings.hpp"
#include "function_nodes.hpp"

namespace swaflow::python {
namespace {

/// What the graph's thread and Python share. It lives until both have let go of it, so neither waits for the other.
struct Shared {
  struct Messages {
    std::vector<std::string> notes, warnings;
    std::vector<Failure> failures;
  };

  template <class T>
  void post(std::vector<T> Messages::* list, const T& message) {
    const std::lock_guard lock(mutex);
    (messages.*list).push_back(message);
  }

  std::stop_source stop;
  Channel<Item> results{2};
  std::promise<Metadata> opened;
  std::mutex mutex;
  Messages messages;
};

/// The end of a graph that a Python loop reads. A loader's asks for every epoch from a position on.
class Tap : public Node {
 public:
  struct Position {
    int epoch;
    std::uint64_t batches;
  };

  Tap(Shared& shared, std::optional<Position> start) : shared_(shared), start_(start) {}

  [[nodiscard]] Execution execution() const override { return {.own_threads = 1}; }

  void declare(TypeMap& upstream) override {
    if (start_) upstream.set(FeedsLoader{[this](const Failure& failure) { report(failure); }});
  }

  void open() override { shared_.opened.set_value(context().input()); }

  void plan(ReadRequest& /*output*/, std::span<ReadRequest> inputs) override {
    if (!start_) return;
    inputs.front() = {.first_epoch = start_->epoch, .end_epoch = std::numeric_limits<int>::max()};
    if (start_->batches == 0) return;
    inputs.front().keep = [start = *start_](int epoch, std::uint64_t position) {
      return epoch > start.epoch || position >= start.batches;
    };
  }

  void accept(Item& item, Output& /*out*/) override {
    for (std::size_t i = 0; item.members && i < item.members->size(); ++i) {
      if (const auto& failure = (*item.members)[i].failure) report(*failure);
    }
    shared_.results.push(std::move(item), context().stop_token());
  }

  void accept_failure(Item& item, Output& /*out*/) override { report(*item.failure); }

  void accept_marker(Item& item, Output& /*out*/) override {
    if (start_ && item.marker == Marker::epoch_end) shared_.results.push(std::move(item), context().stop_token());
  }

 private:
  void report(const Failure& failure) { shared_.post(&Shared::Messages::failures, failure); }

  Shared& shared_;
  std::optional<Position> start_;
};

enum class Event : std::uint8_t { timeout, epoch_end, end };

/// A graph on a thread of its own. The kinds that are added here exist only in this run.
class Run {
 public:
  void add_function(const std::string& kind, const Function::Options& options) {
    const auto function = std::make_shared<Function>(options);
    functions_[kind] = function;
    registry_.add(node_kind_of(kind, function));
  }

  void add_distributed_batch(const std::string& kind, int rank, int ranks) {
    NodeKind batch = registry_.find("batch");
    batch.description.name = kind;
    batch.make = [make = batch.make, own = Rank{rank, ranks}](const Settings& settings, const std::string& where) {
      Blueprint blueprint = make(settings, where);
      blueprint.node = distributed_batch(Batch::schema().parse(settings), own);
      return blueprint;
    };
    registry_.add(std::move(batch));
  }

  /// With a position it reads Tensors, and otherwise Samples.
  void add_tap(const std::string& kind, std::optional<std::pair<int, std::uint64_t>> position) {
    const Signature signature{1, 1, position ? &typeid(Tensors) : &typeid(Sample), &typeid(void)};
    std::optional<Tap::Position> start;
    if (position) start = {position->first, position->second};
    registry_.add({{.name = kind}, signature, [=, shared = shared_.get()](const Settings&, const std::string&) {
                     return Blueprint{.node = std::make_unique<Tap>(*shared, start), .signature = signature};
                   }});
  }

  void build(GraphSpec spec, int threads) {
    outputs_ = stage_outputs(spec);
    Shared* shared = shared_.get();
    graph_ = std::make_unique<Graph>(spec.options(
        {.threads = threads > 0 ? threads : default_threads(),
         .stop = shared->stop.get_token(),
         .on_note = [=](const std::string& line) { shared->post(&Shared::Messages::notes, line); },
         .on_warning = [=](const std::string& line) { shared->post(&Shared::Messages::warnings, line); }}));
    spec.build(*graph_, registry_);
  }

  void start() {
    std::packaged_task<Report()> task([graph = std::move(graph_), outputs = outputs_, shared = shared_]() mutable {
      // Its files are closed before anyone learns that it has ended.
      const std::unique_ptr<Graph> owned = std::move(graph);
      const auto warn = [&](const std::string& line) { shared->post(&Shared::Messages::warnings, line); };
      Report report;
      outputs.run([&] { report = owned->run(); }, {shared->stop, warn});
      return report;
    });
    report_ = task.get_future();
    std::thread([task = std::move(task), shared = shared_, functions = functions_]() mutable {
      task();
      shared->results.close();
      while (shared->stop.stop_requested() && shared->results.try_pop()) {
      }
      for (const auto& [kind, function] : functions) function->calls.close();
    }).detach();
  }

  void stop() {
    shared_->stop.request_stop();
    for (const auto& [kind, function] : functions_) function->calls.close();
  }

  [[nodiscard]] bool wait_until_ended() const { return report_.wait_for(longest_wait) == std::future_status::ready; }
  [[nodiscard]] bool wait_until_open() const { return opened_.wait_for(longest_wait) == std::future_status::ready; }
  [[nodiscard]] bool has_ended() const {
    return report_.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  }
  /// Throws what the graph threw.
  [[nodiscard]] Report report() const { return report_.get(); }
  [[nodiscard]] std::optional<std::uint64_t> count() const { return opened_.get().count; }
  [[nodiscard]] std::vector<std::string> classes() const { return *opened_.get().find<TensorClasses>()->classes; }

  nb::object next() {
    const bool had_ended = has_ended();
    std::optional<Item> item = take(shared_->results, std::chrono::steady_clock::now() + longest_wait);
    if (!item) return nb::cast(had_ended ? Event::end : Event::timeout);
    if (item->marker == Marker::epoch_end) return nb::cast(Event::epoch_end);
    if (auto* batch = item->value.find<Tensors>()) return nb::cast(std::move(*batch));
    return nb::cast(std::move(item->value.as<Sample>()));
  }

  /// Null once the run has ended.
  std::shared_ptr<Call> next_call(const std::string& kind) {
    return take(functions_.at(kind)->calls).value_or(nullptr);
  }

  nb::tuple take_messages() {
    std::unique_lock lock(shared_->mutex);
    Shared::Messages taken = std::exchange(shared_->messages, {});
    lock.unlock();
    return nb::make_tuple(std::move(taken.notes), std::move(taken.warnings), std::move(taken.failures));
  }

 private:
  /// Keeps the GIL if there is no need to wait, since it can take milliseconds to get it back.
  template <class T>
  static std::optional<T> take(Channel<T>& channel, std::optional<typename Channel<T>::Deadline> deadline = {}) {
    if (std::optional<T> ready = channel.try_pop()) return ready;
    const ReleasedGil released;
    return channel.pop({}, deadline);
  }

  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
  std::shared_future<Metadata> opened_ = shared_->opened.get_future();
  std::shared_future<Report> report_;
  Registry registry_ = registry();
  std::map<std::string, std::shared_ptr<Function>> functions_;
  std::unique_ptr<Graph> graph_;
  StagedOutputs outputs_;
};

void answer_with_input(Call& call, nb::handle image, const std::string& name, int label) {
  ImageFile file = input_of(image);
  file.pixels = copy_of(file.pixels);
  file.record = {.name = name, .label = label};
  call.answer.push(Value::of(std::move(file)));
}

void bind_functions(nb::module_& module) {
  nb::enum_<Function::Role>(module, "Role")
      .value("map", Function::Role::map)
      .value("filter", Function::Role::filter)
      .value("indexed_source", Function::Role::indexed_source)
      .value("source", Function::Role::source)
      .value("one_pass_source", Function::Role::one_pass_source);
  nb::class_<Function::Options>(module, "FunctionOptions")
      .def(nb::init<Function::Role, int, std::uint64_t, bool, bool, std::vector<std::string>>());
  nb::class_<Call>(module, "Call")
      .def_ro("index", &Call::index)
      .def_ro("seed", &Call::seed)
      .def("take_sample", [](Call& call) { return std::move(call.sample); })
      .def(
          "answer", [](Call& call, const Sample* sample) { call.answer.push(sample ? Value::of(*sample) : Value()); },
          nb::arg().none())
      .def("answer_with_input", answer_with_input);
}

void bind_reports(nb::module_& module) {
  nb::class_<NodeStatistics>(module, "NodeStatistics")
      .def_ro("name", &NodeStatistics::name)
      .def_ro("received", &NodeStatistics::received)
      .def_ro("emitted", &NodeStatistics::emitted)
      .def_ro("dropped", &NodeStatistics::dropped)
      .def_ro("failed", &NodeStatistics::failed)
      .def_ro("busy_seconds", &NodeStatistics::busy_seconds);
  nb::class_<Report>(module, "Report", "How a run went. It prints as a table of the nodes, and names the bottleneck.")
      .def_ro("nodes", &Report::nodes)
      .def_ro("seconds", &Report::seconds)
      .def_ro("failures", &Report::failures, "The first few.")
      .def("__getitem__", [](const Report& report, const std::string& node) { return report[node]; })
      .def("__repr__", [](const Report& report) { return cat(report); });
}

}  // namespace

int default_threads() { return cores_of_rank(tbb::info::default_concurrency()); }

void bind_runs(nb::module_& module) {
  bind_functions(module);
  bind_reports(module);
  nb::enum_<Event>(module, "Event")
      .value("timeout", Event::timeout)
      .value("epoch_end", Event::epoch_end)
      .value("end", Event::end);
  nb::class_<Run>(module, "Run")
      .def(nb::init<>())
      .def("add_function", &Run::add_function)
      .def("add_distributed_batch", &Run::add_distributed_batch)
      .def("add_tap", &Run::add_tap, nb::arg(), nb::arg().none())
      .def("build", &Run::build)
      .def("start", &Run::start)
      .def("stop", &Run::stop)
      .def("wait_until_open", &Run::wait_until_open, WithoutGil())
      .def("wait_until_ended", &Run::wait_until_ended, WithoutGil())
      .def("has_ended", &Run::has_ended)
      .def("report", &Run::report)
      .def("count", &Run::count)
      .def("classes", &Run::classes)
      .def("next", &Run::next)
      .def("next_call", &Run::next_call)
      .def("take_messages", &Run::take_messages);
}

}  // namespace swaflow::python
