#pragma once

#include <future>
#include <thread>

#include <swaflow/pipeline/channel.hpp>
#include <swaflow/pipeline/graph.hpp>

namespace swaflow {

/// All that became of one submitted item: a photo can give several faces, or none.
template <class T>
struct Answer {
  std::vector<T> items;
  std::vector<Failure> failures;
};

struct ServiceOptions {
  GraphOptions graph{};
  /// A batch goes out short once an item has waited this long for others.
  std::chrono::microseconds batch_timeout{2000};
  /// `submit` waits while this many items have not yet entered the graph.
  std::size_t queue = 16;
};

/// A graph that stays up and is fed from memory, by any number of threads.
///
///     Service<int, int> squares([](Flow<int> numbers) { return numbers | [](int n) { return n * n; }; });
///     int nine = squares.submit(3).get().items.at(0);
template <class In, class Out>
class Service {
 public:
  explicit Service(const std::function<Flow<Out>(Flow<In>)>& wire, const ServiceOptions& options = {})
      : requests_(options.queue), graph_(std::make_unique<Graph>(options.graph)) {
    auto feed = std::make_unique<Feed>(requests_, options.batch_timeout);
    const auto source = graph_->add({std::move(feed), {0, 0, nullptr, &typeid(In)}, "submit"}, {});
    const Flow<Out> results = wire(Flow<In>(*graph_, {source}));
    auto reply = std::make_unique<Reply>();
    const Reply& added = *reply;
    graph_->add({std::move(reply), {1, 1, &typeid(Out), &typeid(void)}, "reply"}, results.nodes());
    broken_ = added.stop_token();
    thread_ = std::jthread([this] { run(); });
  }
  Service(const Service&) = delete;
  Service& operator=(const Service&) = delete;
  /// Answers what has been submitted first.
  ~Service() { requests_.close(); }

  /// Waits while the graph is full. If a node throws, each open future gives that exception, and so does each later
  /// one.
  std::future<Answer<Out>> submit(In value) {
    auto ticket = std::make_shared<Ticket>(*this, name_of(value));
    auto future = ticket->promise.get_future();
    requests_.push({.value = Value::of(std::move(value)), .origin = {.tag = std::move(ticket)}});
    return future;
  }

 private:
  /// It goes away with the last item that was made from the submitted one, which is when the answer is whole.
  struct Ticket : Tag {
    Ticket(Service& owner, const std::string& text) : Tag(text.empty() ? "a submitted item" : text), service(owner) {}
    ~Ticket() override { service.settle(*this); }
    Service& service;
    std::promise<Answer<Out>> promise;
    Answer<Out> answer;
  };

  class Feed : public Node {
   public:
    Feed(Channel<Item>& requests, std::chrono::microseconds timeout) : requests_(requests), timeout_(timeout) {}
    [[nodiscard]] Execution execution() const override { return {.own_threads = 1}; }
    bool produce(Output& out) override {
      const bool overdue = deadline_ && *deadline_ < std::chrono::steady_clock::now();
      std::optional<Item> item = overdue ? std::nullopt : requests_.pop(context().stop_token(), deadline_);
      if (!item) {
        out.mark(Marker::flush);
        return std::exchange(deadline_, {}).has_value();
      }
      const auto tag = std::exchange(item->origin, context().origin(index_++)).tag;
      item->origin.tag = tag;
      out.push(std::move(*item));
      if (!deadline_) deadline_ = std::chrono::steady_clock::now() + timeout_;
      return true;
    }

   private:
    Channel<Item>& requests_;
    std::chrono::microseconds timeout_;
    std::optional<Channel<Item>::Deadline> deadline_;
    std::uint64_t index_ = 0;
  };

  class Reply : public Node {
   public:
    [[nodiscard]] std::stop_token stop_token() const { return context().stop_token(); }
    void accept(Item& item, Output& /*out*/) override { answer(item).items.push_back(std::move(item.value.as<Out>())); }
    void accept_failure(Item& item, Output& /*out*/) override { answer(item).failures.push_back(*item.failure); }

   private:
    static Answer<Out>& answer(const Item& item) {
      auto* ticket = dynamic_cast<Ticket*>(item.origin.tag.get());
      if (!ticket) throw UsageError("an item that nobody submitted has reached the end of a service.");
      return ticket->answer;
    }
  };

  void run() {
    std::exception_ptr error = std::make_exception_ptr(Error("the service's graph has ended."));
    try {
      graph_->run();
    } catch (...) {
      error = std::current_exception();
    }
    {
      const std::lock_guard lock(mutex_);
      error_ = error;
      for (auto& promise : unanswered_) promise.set_exception(error_);
    }
    requests_.close();
    while (requests_.pop()) {
    }
    graph_.reset();
  }

  void settle(Ticket& ticket) {
    const std::lock_guard lock(mutex_);
    if (error_) {
      ticket.promise.set_exception(error_);
    } else if (broken_.stop_requested()) {
      // The run is ending, and has yet to say why.
      unanswered_.push_back(std::move(ticket.promise));
    } else {
      ticket.promise.set_value(std::move(ticket.answer));
    }
  }

  std::mutex mutex_;
  std::exception_ptr error_;
  std::vector<std::promise<Answer<Out>>> unanswered_;
  std::stop_token broken_;
  Channel<Item> requests_;
  std::unique_ptr<Graph> graph_;
  std::jthread thread_;
};

}  // namespace swaflow
