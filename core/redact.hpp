#pragma once

#include <string>

namespace swaflow {

/// For a message that quotes what a user typed: takes the password and the query out of each web address in it.
std::string redacted(std::string text);

}  // namespace swaflow
