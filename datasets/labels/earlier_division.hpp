#pragma once

#include <swaflow/datasets/division.hpp>

namespace swaflow {

/// How the job that `out` is a part of divides its inputs, if it has begun. The journal of `out` says so. A job that
/// divides by image is also known by another part beside it, with the same inputs and a name that differs only in
/// digits.
std::optional<Division> earlier_division(const fs::path& out, const Part& part, std::vector<std::string> inputs);

}  // namespace swaflow
