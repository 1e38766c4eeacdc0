#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>

#include <swaflow/core/error.hpp>
#include <swaflow/core/files.hpp>

namespace swaflow::test {

/// A new folder that goes away with this object.
class TempDir {
 public:
  TempDir() {
    std::string pattern = fs::temp_directory_path() / "swaflow-test-XXXXXX";
    path_ = ::mkdtemp(pattern.data());
  }
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  [[nodiscard]] const fs::path& path() const { return path_; }
  fs::path operator/(const fs::path& name) const { return path_ / name; }

 private:
  fs::path path_;
};

/// The message of the `Thrown` that `action` throws.
template <class Thrown = Error, class Action>
std::string message_of(Action action) {
  try {
    static_cast<void>(action());
  } catch (const Thrown& error) {
    return error.what();
  }
  return "nothing was thrown";
}

}  // namespace swaflow::test
