#pragma once

#include <span>
#include <string>

// The paths in a table's cells, which a spreadsheet may have changed.
namespace swaflow::detail {

using Spelling = std::string (*)(const std::string& cell);

/// What a cell may have been before a table was saved, the likeliest first. Take only one that names a file.
std::span<const Spelling> path_spellings();
/// Whether it seems to have been saved in the wrong encoding.
bool looks_garbled(const std::string& cell);
/// "scan.tif#2" is a page, unless a file has that very name. A video's frame is its page 0.
std::pair<std::string, int> split_page(const std::string& name);

}  // namespace swaflow::detail
