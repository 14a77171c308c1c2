#pragma once

#include <string>

namespace ferrule {

/// The linker's hash of the library or program that holds Ferrule's code, in hexadecimal. Throws if
/// that was linked without one.
std::string build_id();

}  // namespace ferrule
