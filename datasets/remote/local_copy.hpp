#pragma once

#include <swaflow/core/files.hpp>

namespace swaflow {

/// For code that reads only local files: downloads a file, or from a bucket also its side files or a folder, into the
/// cache. An unchanged one is not downloaded again, and a copy that goes unused for a week is removed. A local path
/// stands for itself.
fs::path local_copy(const fs::path& path);
/// Removes what `local_copy` has returned, if it is a copy.
void remove_local_copy(const fs::path& copy);

}  // namespace swaflow
