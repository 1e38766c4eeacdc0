#pragma once

#include <swaflow/datasets/shard.hpp>
#include <swaflow/nodes/label/input_tag.hpp>
#include <swaflow/nodes/sample.hpp>

namespace swaflow {

/// The field in which a face from a shard carries that shard's Framing.
inline constexpr const char* framing_field = "framing";

/// A Walker whose entries are ImageFiles, and which opens shards. A bad input has its status in its record.
class InputReader {
 public:
  struct Input {
    ImageFile file;
    std::shared_ptr<InputTag> tag;
  };

  /// Members and rows for which `options.wants_bytes` is false come without their content.
  InputReader(std::vector<std::string> paths, const WalkOptions& options)
      : options_(options), walker_(std::move(paths), options) {}

  std::optional<Input> next();
  [[nodiscard]] const std::map<std::string, std::uint64_t>& passed_over() const { return walker_.passed_over(); }

 private:
  void open_shard(Walker::Entry& entry);
  Input next_row();

  WalkOptions options_;
  Walker walker_;
  std::optional<ShardSet> shard_;
  std::size_t row_ = 0;
};

/// "3 .xmp, 1 system"
std::string describe_counts(const std::map<std::string, std::uint64_t>& counts);

}  // namespace swaflow
