#pragma once

#include <filesystem>
#include <string>

namespace swaflow {

/// The installation's share/swaflow folder, with the built-in graphs, models, detectors and page templates.
std::filesystem::path share_folder();

/// The address of an `extern "C"` symbol in one of swaflow's modules, which is loaded on first use and never unloaded.
/// FFmpeg and Arrow are linked by modules, so that only a job that needs them pays for loading them.
void* module_symbol(const std::string& module, const char* symbol);

}  // namespace swaflow
