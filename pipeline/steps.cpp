#include <swaflow/pipeline/steps.hpp>

#include <algorithm>
#include <numeric>

namespace swaflow {
namespace {

class ShuffleNode : public Node {
 public:
  explicit ShuffleNode(Shuffle options) : options_(options) {}

  void accept(Item& item, Output& out) override {
    // Each arrival takes a random place, so the buffer is always in random order and can leave from the back.
    const auto place = context().random(item.origin).below(held_.size() + 1);
    held_.push_back(std::move(item));
    std::swap(held_[place], held_.back());
    if (std::ssize(held_) >= options_.buffer) release(out);
  }

  void accept_marker(Item& item, Output& out) override {
    while (!held_.empty()) release(out);
    Node::accept_marker(item, out);
  }

 private:
  void release(Output& out) {
    out.push(std::move(held_.back()));
    held_.pop_back();
  }

  Shuffle options_;
  std::vector<Item> held_;
};

class TakeNode : public Node {
 public:
  explicit TakeNode(Take options) : left_(options.count) {}

  void accept(Item& item, Output& out) override {
    left_ > 0 ? out.push(std::move(item)) : out.drop();
    if (--left_ <= 0) out.finish();
  }

 private:
  std::int64_t left_;
};

class CacheNode : public Node, public Repeatable {
 public:
  explicit CacheNode(Cache options) : options_(options) {}

  void repeat(int first, int end) override {
    epoch_ = std::max(first, 1);
    options_.epochs = end;
  }

  void accept(Item& item, Output& out) override {
    bytes_ += item.bytes + sizeof(Item);
    if (bytes_ >> 20 >= static_cast<std::size_t>(options_.max_megabytes)) {
      throw Error("the cache is past ", options_.max_megabytes, " MB. Raise max_megabytes, or cache smaller items.");
    }
    stored_.push_back(item);
    if (!options_.shuffle) out.push(std::move(item));
  }

  void accept_marker(Item& item, Output& out) override {
    if (item.marker == Marker::flush) return out.push(std::move(item));
    // Shuffling needs every item, so the first epoch is then a replay too.
    if (!options_.shuffle) out.mark(Marker::epoch_end, 0);
    if (options_.shuffle && epoch_ == 1) epoch_ = 0;
    out.finish();
  }

  bool produce(Output& out) override {
    if (epoch_ >= options_.epochs) return false;
    if (next_ == 0) {
      order_.resize(stored_.size());
      std::iota(order_.begin(), order_.end(), 0);
      if (options_.shuffle) context().random({.epoch = epoch_}).shuffle(order_);
    }
    if (next_ < order_.size()) {
      Item item = stored_[order_[next_++]];
      item.origin.epoch = epoch_;
      out.push(std::move(item));
    } else {
      out.mark(Marker::epoch_end, epoch_++);
      next_ = 0;
    }
    return true;
  }

 private:
  Cache options_;
  std::vector<Item> stored_;
  std::size_t bytes_ = 0;
  int epoch_ = 1;
  std::vector<std::size_t> order_;
  std::size_t next_ = 0;
};

class MixNode : public Node {
 public:
  explicit MixNode(Mix options) : options_(std::move(options)) {}

  void open() override {
    if (options_.weights.empty()) options_.weights.assign(context().inputs(), 1);
    if (std::ssize(options_.weights) != context().inputs()) {
      throw UsageError(context().name(), " has ", context().inputs(), " inputs and ", options_.weights.size(),
                       " weights. Give one weight for each.");
    }
    unended_ = open_ = options_.weights;
    choose();
  }

  [[nodiscard]] int wanted_input() const override { return input_; }

  void accept(Item& item, Output& out) override {
    skipping_ ? out.drop() : out.push(std::move(item));
    choose();
  }

  void accept_marker(Item& item, Output& out) override {
    if (item.marker == Marker::flush) return out.push(std::move(item));
    open_[input_] = 0;
    skipping_ = options_.until == "first";
    if (item.marker == Marker::end) unended_[input_] = 0;
    if (item.marker == Marker::end && skipping_) return out.finish();
    epoch_ended_ = epoch_ended_ || item.marker == Marker::epoch_end;
    if (std::ranges::max(open_) == 0) {
      if (std::exchange(epoch_ended_, false)) out.mark(Marker::epoch_end, epoch_++);
      open_ = unended_;
      skipping_ = false;
      draws_ = 0;
    }
    choose();
  }

 private:
  void choose() {
    const double total = std::accumulate(open_.begin(), open_.end(), 0.0);
    double point = context().random({.epoch = epoch_, .key = draws_++}).uniform(0, total);
    for (int i = 0; i < std::ssize(open_) && point >= 0; ++i) {
      if (open_[i] > 0) input_ = i;
      point -= open_[i];
    }
  }

  Mix options_;
  /// The weights, with 0 for inputs that have ended; and also for those whose epoch has.
  std::vector<double> unended_, open_;
  int input_ = 0;
  int epoch_ = 0;
  std::uint64_t draws_ = 0;
  bool epoch_ended_ = false;
  bool skipping_ = false;
};

}  // namespace

Schema<Shuffle> Shuffle::schema() {
  return Schema<Shuffle>("shuffle", "Shuffles through a buffer, within each epoch.")
      .param("buffer", &Shuffle::buffer, "Items held at once.", {.min = 1});
}
std::unique_ptr<Node> Shuffle::make() const { return std::make_unique<ShuffleNode>(*this); }

Schema<Take> Take::schema() {
  return Schema<Take>("take", "Passes on the first items, then stops whatever feeds only this node.")
      .param("count", &Take::count, "How many. Failed items do not count.", {.min = 0, .required = true});
}
std::unique_ptr<Node> Take::make() const { return std::make_unique<TakeNode>(*this); }

Schema<Cache> Cache::schema() {
  return Schema<Cache>("cache", "Keeps its input's first epoch in memory, and gives later epochs from there.")
      .param("epochs", &Cache::epochs, "Epochs to give. A train node asks for its own.", {.min = 1})
      .param("shuffle", &Cache::shuffle, "Give each epoch in a new order.")
      .param("max_megabytes", &Cache::max_megabytes, "More than this is an error.", {.min = 1, .adjustable = true});
}
std::unique_ptr<Node> Cache::make() const { return std::make_unique<CacheNode>(*this); }

Schema<Mix> Mix::schema() {
  return Schema<Mix>("mix", "Draws each item from one of several inputs, at random.")
      .param("weights", &Mix::weights, "How often each input is drawn. Empty for equal weights.", {.min = 1e-9})
      .param("until", &Mix::until, "An epoch lasts until all inputs have run out, or the first has.",
             {.choices = {"all", "first"}});
}
std::unique_ptr<Node> Mix::make() const { return std::make_unique<MixNode>(*this); }

Schema<Discard> Discard::schema() { return {"discard", "Ends a branch and keeps nothing, as when timing a graph."}; }
std::unique_ptr<Node> Discard::make() { return std::make_unique<Node>(); }

}  // namespace swaflow
