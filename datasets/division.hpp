#pragma once

#include <swaflow/datasets/part.hpp>
#include <swaflow/datasets/storage/walker.hpp>

namespace swaflow {

/// What the parts of a job are given. By `images`, each part looks into every archive. By `archives`, an archive file
/// goes to one part as a whole, and other files are still divided by `Part::owns`.
enum class Division : std::uint8_t { images, archives };

/// The output of a part that divides by archive has "archives" under this key, beside `part_key`.
inline constexpr const char* division_key = "divide";

/// As `Part::owns`, it depends only on the path. Archives that are numbered in sequence go to the parts in turn.
bool owns_archive(const Part& part, std::string_view path);

/// By archive if the first of the inputs have enough archives to load each part about equally. It opens none of them,
/// and reads no list that could not be read again.
Division choose_division(std::vector<std::string> inputs, WalkOptions options, int parts);

}  // namespace swaflow
