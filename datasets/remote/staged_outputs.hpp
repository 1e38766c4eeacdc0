#pragma once

#include <functional>
#include <stop_token>
#include <string>
#include <vector>

#include <swaflow/core/files.hpp>

namespace swaflow {

/// Lets code that writes files and folders write to a bucket. It writes in a local folder that starts as a copy of the
/// output, and that is copied back during the work and after it.
///
///     StagedOutputs outputs;
///     const fs::path out = outputs.add("s3://bucket/data");
///     outputs.run([&] { merge_shards(parts, out); });
class StagedOutputs {
 public:
  struct Options {
    /// Ends the waits for a server. It is signalled when someone else changes an output.
    std::stop_source stop{};
    std::function<void(const std::string&)> on_warning{};
  };

  /// Where to write this output. A local path stands for itself. Add an output after those that it refers to.
  fs::path add(const fs::path& output);
  /// A UsageError if an output is this input, or holds it.
  void require_outside(const std::string& input) const;

  /// The outputs are copied even if the work throws or is stopped.
  void run(const std::function<void()>& work, const Options& options) const;
  void run(const std::function<void()>& work) const { run(work, Options{}); }

 private:
  std::vector<std::string> urls_;
};

}  // namespace swaflow
