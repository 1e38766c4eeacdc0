#pragma once

#include <functional>
#include <optional>
#include <stop_token>

#include <swaflow/core/settings.hpp>
#include <swaflow/pipeline/item.hpp>

namespace swaflow {

class Node;
struct Stage;

struct Progress {
  std::string task;
  std::uint64_t done = 0;
  std::optional<std::uint64_t> total{};
  std::string detail{};
};

/// What a node may know of its graph. It stays valid while the graph lives.
class Context {
 public:
  explicit Context(const Stage& stage) : stage_(&stage) {}

  [[nodiscard]] const std::string& name() const;
  [[nodiscard]] std::uint64_t seed() const;
  [[nodiscard]] int threads() const;
  [[nodiscard]] int inputs() const;
  /// Signalled when the node's work is no longer wanted. A node that waits must wait on this too.
  [[nodiscard]] std::stop_token stop_token() const;

  /// A function of the seed, this node's name and the item.
  [[nodiscard]] Random random(const Origin& origin) const;
  /// For a source's new item.
  [[nodiscard]] Origin origin(std::uint64_t index, int epoch = 0, std::string name = {}) const;

  /// A line for the person who runs the graph.
  void note(const std::string& line) const;
  void progress(const Progress& progress) const;

  /// On each path into `input`, the nearest node that is a `Role`. For use in `open`.
  template <class Role>
  [[nodiscard]] std::vector<Role*> upstream(int input = 0) const {
    std::vector<Role*> found;
    search_upstream(input, [&](Node& node) {
      auto* role = dynamic_cast<Role*>(&node);
      if (role) found.push_back(role);
      return role != nullptr;
    });
    return found;
  }
  /// No other branch sees what reaches `input`, so the source may leave out what this node already has.
  [[nodiscard]] bool is_sole_reader(int input = 0) const;
  /// One source feeds `input`, through itemwise nodes alone: leaving some items out would not change the others.
  [[nodiscard]] bool is_itemwise(int input = 0) const;
  /// The parameters that shape this node's result: its own and all upstream ones, as "node.parameter".
  [[nodiscard]] Settings lineage() const;

 private:
  void search_upstream(int input, const std::function<bool(Node&)>& matches) const;

  const Stage* stage_;
};

/// Where a node puts its results.
class Output {
 public:
  void push(Item&& item) {
    item.bytes = item.value.bytes();
    bytes_ += item.bytes;
    items_.push_back(std::move(item));
  }
  template <class T>
  void push(T value, Origin origin) {  // NOLINT(performance-unnecessary-value-param): it is moved.
    push({.value = Value::of(std::move(value)), .origin = std::move(origin)});
  }
  void mark(Marker marker, int epoch = 0) { push({.origin = {.epoch = epoch}, .marker = marker}); }
  /// Sends the item on as a failure.
  void fail(Item&& item, std::string status, std::string message);
  /// Counts the item at hand as left out on purpose.
  void drop() { dropped_ = true; }
  /// The node wants no more input. `produce` is still called.
  void finish() { finished_ = true; }

 private:
  friend struct Job;
  friend class Scheduler;

  const Stage* stage_ = nullptr;
  std::vector<Item> items_;
  std::size_t bytes_ = 0;
  std::vector<Failure> failures_;
  bool dropped_ = false;
  bool finished_ = false;
};

struct Execution {
  /// Several threads may be in `accept` at once. Their results keep the input's order.
  bool parallel = false;
  /// Above 0, the node runs on this many threads of its own: for a device, or for waiting on storage.
  int own_threads = 0;
  /// It keeps the order, and what it makes of an item does not depend on the others. `parallel` implies this.
  bool itemwise = false;
};

/// A stage of a graph. A function is enough for most; derive from this to keep state, or to see failures and markers.
///
///     class Count : public Node {
///       void accept(Item& item, Output& out) override { ++count_; out.push(std::move(item)); }
///       bool produce(Output&) override { context().note(cat(count_, " items")); return false; }
///       int count_ = 0;
///     };
class Node {
 public:
  virtual ~Node() = default;

  [[nodiscard]] virtual Execution execution() const { return {}; }
  /// Before any item moves, sources first. Files are opened here and not in the constructor.
  virtual void open() {}
  /// The first call on the node's own thread. Other nodes are already running.
  virtual void start() {}

  /// Throwing BadItem turns the item into a failure. Any other exception ends the run.
  virtual void accept(Item& item, Output& out) { out.push(std::move(item)); }
  virtual void accept_failure(Item& item, Output& out) { out.push(std::move(item)); }
  virtual void accept_marker(Item& item, Output& out) {
    if (item.marker != Marker::end) out.push(std::move(item));
  }
  /// Which input the next item comes from. Once that has ended, it is the first that has not.
  [[nodiscard]] virtual int wanted_input() const { return 0; }

  /// After the inputs have ended, and so from the start for a source: called whenever there is room, until false.
  virtual bool produce(Output& /*out*/) { return false; }
  /// In place of the rest of its work, when the run is stopped, another node fails, or nothing reads this one any more.
  virtual void interrupt() {}

 protected:
  [[nodiscard]] const Context& context() const { return *context_; }

 private:
  friend struct Stage;
  std::optional<Context> context_;
};

/// A node that can give its items again, so that a training node can ask for its epochs.
class Repeatable {
 public:
  virtual ~Repeatable() = default;
  /// Give epochs up to `end`, which is exclusive. Those before `first` may be left out.
  virtual void repeat(int first, int end) = 0;
};

/// The C++ type on an edge, for graphs that are wired at run time. Null stands for any type.
using ItemType = const std::type_info*;

struct Signature {
  int min_inputs = 1;
  int max_inputs = 1;
  ItemType input = nullptr;
  /// Null for the input's type; void for a sink.
  ItemType output = nullptr;
};

/// A node that is ready to be added to a graph.
struct Blueprint {
  std::unique_ptr<Node> node;
  Signature signature;
  /// A number is added where the graph already has this name.
  std::string name;
  /// Those of its parameters that shape its result.
  Settings settings{};
  /// How many items it works on at once; 0 leaves that to the node.
  int concurrency = 0;
  /// Its place in a graph file.
  std::string where{};
};

}  // namespace swaflow
