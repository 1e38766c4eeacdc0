#pragma once

#include <cstdint>
#include <vector>

#include <swaflow/core/random.hpp>
#include <swaflow/pipeline/value.hpp>

namespace swaflow {

/// Why an item is bad.
struct Failure {
  std::string item;
  std::string node;
  /// One word for programs, such as "truncated".
  std::string status;
  std::string message;
};

/// Shared by all that is made from one item of a source, and destroyed with the last of them.
struct Tag {
  explicit Tag(std::string text) : name(std::move(text)) {}
  virtual ~Tag() = default;
  std::string name;
};

/// Which item this is. Its random numbers are a function of `epoch` and `key`.
struct Origin {
  /// Its place in the source, before any shuffle.
  std::uint64_t index = 0;
  int epoch = 0;
  std::uint64_t key = 0;
  std::shared_ptr<Tag> tag{};

  [[nodiscard]] std::string name() const { return tag ? tag->name : cat("item ", index); }
  /// For one of several items that are made from this one.
  [[nodiscard]] Origin part(std::uint64_t number) const { return {index, epoch, scramble(key) + number, tag}; }
};

enum class Marker : std::uint8_t {
  none,
  epoch_end,
  /// Someone is waiting: nodes that gather items send what they have.
  flush,
  /// This input has no more. It is not passed on.
  end,
};

/// What travels on an edge: a value, a failure or a marker. Each edge keeps them in order.
struct Item {
  /// A failure keeps the value that it had, if the node left it.
  Value value{};
  Origin origin{};
  std::shared_ptr<const Failure> failure{};
  Marker marker = Marker::none;
  /// For a batch: its members less their values, and the failures that came between them.
  std::shared_ptr<const std::vector<Item>> members{};
  /// Set as it enters an edge.
  std::size_t bytes = 0;
};

}  // namespace swaflow
