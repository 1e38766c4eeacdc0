#pragma once

#include <istream>
#include <memory>
#include <optional>

#include <swaflow/core/files.hpp>

namespace swaflow::detail {

/// Streams a text file of paths, one a line. A byte-order mark gives its encoding; without one, the bytes are the
/// paths. A list that is a URL may name only what is on its own server, and its paths start in its folder.
class PathList {
 public:
  /// "-" is standard input.
  explicit PathList(fs::path file);

  std::optional<std::string> next();

 private:
  void apply_byte_order_mark(std::string& first_line);

  fs::path file_;
  std::unique_ptr<std::istream> text_;
  bool started_ = false;
};

}  // namespace swaflow::detail
