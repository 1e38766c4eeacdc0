#pragma once

#include <swaflow/apps/command.hpp>

namespace swaflow::app {

Option part_option();

/// Gives `source` the part that --part names. For `auto`, it also puts the part into the name of each of `outputs`,
/// which are "node.parameter"; the first is the one that merge takes. A folder's name has no extension.
void apply_part(const Arguments& arguments, GraphSpec& spec, const std::string& source,
                const std::vector<std::string>& outputs, fs::file_type type);

/// With `--part auto`, `file` with the part in its name.
fs::path own_file(const Arguments& arguments, const fs::path& file);

}  // namespace swaflow::app
