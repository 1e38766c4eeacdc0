#include <swaflow/pipeline/detail/controller.hpp>

namespace swaflow {
namespace {

using Task = Job::Task;
using Status = Job::Status;

/// Long enough that scheduling is a small share, and short enough that threads share the work evenly.
constexpr double job_seconds = 200e-6;
/// Handing a job to a node's own thread costs more.
constexpr double own_thread_job_seconds = 1e-3;
/// A node has this many threads of its own to hide latency. While there is none, its items are grouped too.
constexpr int many_own_threads = 16;

}  // namespace

Controller::Controller(Stage& stage)
    : stage_(stage),
      inputs_(stage.requests.begin(), stage.requests.end()),
      outstanding_(stage.outputs.size()),
      statistics_{.name = stage.name, .concurrency = stage.concurrency} {}

void Controller::on_run(std::size_t input, Run run) { inputs_[input].put(std::move(run)); }

void Controller::on_credit(std::size_t output, Credit credit) {
  Credit& outstanding = outstanding_[output];
  outstanding.items -= credit.items;
  outstanding.bytes -= credit.bytes;
  if (!credit.closed) return;
  outstanding.closed = true;
  if (!std::ranges::all_of(outstanding_, &Credit::closed)) return;
  // A node that writes as well ends as if its input had, so that it can tell this from a stop.
  if (stage_.may_end_branch) return close_inputs();
  stage_.stop.request_stop();
}

void Controller::on_finished(Job& job) {
  job.status = Status::finished;
  --running_;
  record(job);
  if (job.error) {
    // A node that threw is in no state to save its work.
    phase_ = Phase::ending;
    std::rethrow_exception(job.error);
  }
  if (job.task == Task::list) {
    listed_ = job.exhausted;
    if (listed_) job.out.mark(Marker::end);
    inputs_.front().put({std::move(job.out.items_), job.out.bytes_});
    listing_.reset();
    return;
  }
  if (job.task == Task::accept) requeue_rest(job);
  held_bytes_ += job.out.bytes_;
  deliver();
}

void Controller::record(Job& job) {
  statistics_.handled += job.counts.handled;
  statistics_.dropped += job.counts.dropped;
  statistics_.failed += job.task == Task::accept ? job.counts.failed : job.out.failures_.size();
  statistics_.busy_seconds += job.counts.busy_seconds;
  for (Failure& failure : job.out.failures_) {
    if (failures_.size() < Report::failures_kept) failures_.push_back(std::move(failure));
  }
  if (job.calls == 0 || job.task == Task::start || job.task == Task::list) return;
  seconds_per_call_ = (seconds_per_call_ + job.counts.busy_seconds / static_cast<double>(job.calls)) / 2;
}

/// The items that a job did not reach become jobs that wait right behind it.
void Controller::requeue_rest(Job& job) {
  if (job.calls == job.size) return;
  const auto next = std::next(std::ranges::find_if(jobs_, [&](const Job& other) { return &other == &job; }));
  for (std::size_t first = job.calls; first < job.size; first += job_size()) {
    const std::size_t size = std::min(job_size(), job.size - first);
    const auto items = std::make_move_iterator(job.items.begin()) + first;
    jobs_.insert(next, {&stage_, Task::accept, size, {items, items + size}, job.request});
    ++waiting_;
  }
}

void Controller::deliver() {
  while (!jobs_.empty() && jobs_.front().status == Status::finished && !jobs_.front().error) {
    Job job = std::move(jobs_.front());
    jobs_.pop_front();
    reserved_items_ -= job.size;
    held_bytes_ -= job.out.bytes_;
    if (job.exhausted) {
      job.out.mark(Marker::end);
      phase_ = Phase::ending;
    }
    if (job.out.finished_) close_inputs();
    if (!job.out.items_.empty()) send({std::move(job.out.items_), job.out.bytes_});
  }
}

void Controller::send(Run run) {
  statistics_.emitted += count_values(run.items);
  std::vector<Run> runs(outstanding_.size());
  auto readers = std::ranges::count(outstanding_, false, &Credit::closed);
  for (std::size_t output = 0; output < runs.size(); ++output) {
    if (outstanding_[output].closed) continue;
    outstanding_[output].items += run.items.size();
    outstanding_[output].bytes += run.bytes;
    --readers;
    runs[output] = readers == 0 ? std::exchange(run, {}) : Run(run);
  }
  if (!runs.empty()) actions_.results.push_back(std::move(runs));
}

Controller::Actions& Controller::advance() {
  plan();
  for (std::size_t input = 0; input < stage_.inputs.size(); ++input) {
    actions_.credits.push_back(inputs_[input].take_credit());
  }
  const auto now = Clock::now();
  if (idle_seconds_) *idle_seconds_ += std::chrono::duration<double>(now - since_).count();
  since_ = now;
  idle_seconds_ = has_room() ? &statistics_.starved_seconds : &statistics_.blocked_seconds;
  if (running_ > 0 || is_done()) idle_seconds_ = nullptr;
  return actions_;
}

void Controller::plan() {
  if (is_done()) return;
  if (phase_ == Phase::ending || stage_.stop.stop_requested()) return wind_down();
  if (phase_ == Phase::fresh) {
    phase_ = Phase::accepting;
    return launch(add_job(Task::start));
  }
  if (!jobs_.empty() && jobs_.front().task != Task::accept) return;
  if (stage_.fetches()) plan_listing();
  if (waiting_ > 0) plan_waiting_jobs();
  if (waiting_ == 0 && phase_ == Phase::accepting) plan_input();
  if (phase_ == Phase::producing && has_room()) launch(add_job(Task::produce, job_size()));
}

void Controller::plan_listing() {
  const InputQueue& listed = inputs_.front();
  const std::size_t half = stage_.options.in_flight / 2;
  if (listing_ || listed_ || listed.closed() || running_ == stage_.concurrency) return;
  if (listed.size() > half || listed.bytes() >= stage_.options.in_flight_bytes) return;
  const std::size_t size = stage_.execution.own_threads > 0 ? 1 : std::max<std::size_t>(half, 1);
  launch(listing_.emplace(Job{&stage_, Task::list, size}));
}

void Controller::plan_waiting_jobs() {
  for (Job& job : jobs_) {
    if (job.status != Status::waiting) continue;
    // The results that are held back wait for the first job, so they must not keep it from starting.
    const bool fits = &job == &jobs_.front() ? has_room(0, 0) : has_room();
    if (running_ == stage_.concurrency || !fits) return;
    --waiting_;
    launch(job);
  }
}

void Controller::plan_input() {
  while (running_ < stage_.concurrency) {
    InputQueue* input = next_input();
    if (!input && jobs_.empty() && !listing_) phase_ = Phase::producing;
    if (!input || input->size() == 0 || !has_room()) return;
    Job& job = add_job(Task::accept, std::min(job_size(), input->size()));
    job.items = input->take(job.size);
    job.request = &input->request();
    launch(job);
  }
}

void Controller::wind_down() {
  close_inputs();
  if (running_ > 0) return;
  jobs_.clear();
  reserved_items_ = 0;
  held_bytes_ = 0;
  if (phase_ == Phase::accepting || phase_ == Phase::producing) {
    phase_ = Phase::ending;
    return launch(add_job(Task::interrupt));
  }
  phase_ = Phase::done;
  // An empty run wakes the readers, which may be idle and have yet to see the stop.
  if (stage_.stop.stop_requested()) send({});
}

void Controller::close_inputs() {
  for (InputQueue& input : inputs_) input.close();
  for (const Job& job : jobs_) {
    if (job.status == Status::waiting) statistics_.dropped += count_values(job.items);
  }
  jobs_.remove_if([](const Job& job) { return job.status == Status::waiting; });
  waiting_ = 0;
}

Job& Controller::add_job(Task task, std::size_t size) { return jobs_.emplace_back(Job{&stage_, task, size}); }

void Controller::launch(Job& job) {
  job.status = Status::running;
  ++running_;
  if (job.task != Task::list) reserved_items_ += job.size;
  actions_.jobs.push_back(&job);
}

InputQueue* Controller::next_input() {
  if (inputs_.size() > 1) {
    InputQueue& wanted = inputs_.at(stage_.node->wanted_input());
    if (!wanted.closed()) return &wanted;
  }
  const auto open = std::ranges::find(inputs_, false, &InputQueue::closed);
  return open == inputs_.end() ? nullptr : &*open;
}

/// Whether the fullest output is under the limits, with this much more on its way.
bool Controller::has_room(std::size_t items, std::size_t bytes) const {
  const auto is_under_limits = [&](const Credit& sent) {
    return sent.closed ||
           (sent.items + items < stage_.options.in_flight && sent.bytes + bytes < stage_.options.in_flight_bytes);
  };
  return is_under_limits({}) && std::ranges::all_of(outstanding_, is_under_limits);
}

std::size_t Controller::job_size() const {
  // A node that waits must not sit on results, and one with several inputs chooses after each item.
  const bool has_own_threads = stage_.execution.own_threads > 0;
  if ((has_own_threads && stage_.concurrency < many_own_threads) || inputs_.size() > 1) return 1;
  const auto most = static_cast<double>(stage_.options.in_flight) / 2;
  const double seconds = has_own_threads ? own_thread_job_seconds : job_seconds;
  return static_cast<std::size_t>(std::max(1.0, std::min(most, seconds / seconds_per_call_)));
}

void Controller::add_to(Report& report) const {
  NodeStatistics& counts = report.nodes.emplace_back(statistics_);
  for (const Failure& failure : failures_) {
    if (report.failures.size() < Report::failures_kept) report.failures.push_back(failure);
  }
  if (stage_.inputs.empty()) return;
  for (const InputQueue& input : inputs_) {
    counts.received += input.received();
    counts.dropped += input.dropped();
  }
  if (counts.received != counts.handled + counts.dropped + counts.failed) {
    throw std::logic_error(cat("node '", stage_.name, "' lost items."));
  }
}

}  // namespace swaflow
