#pragma once

#include <swaflow/datasets/remote/protocols.hpp>

namespace swaflow::remote {

/// A local file that lists the uploads which were begun, so that those that never get into a commit can be aborted,
/// even after a kill. A bucket keeps them unseen, and charges for them.
class UploadLog {
 public:
  explicit UploadLog(fs::path file) : file_(std::move(file)) {}

  /// Safe from any thread.
  [[nodiscard]] Upload begin(const std::string& url) const;
  /// Aborts all that are not among the `finished`, where the user may, and empties the log.
  void abort_unused(const std::vector<Upload>& finished = {}) const;

 private:
  fs::path file_;
};

}  // namespace swaflow::remote
