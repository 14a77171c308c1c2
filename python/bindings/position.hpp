#pragma once

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>

namespace ferrule::python {

/// Resolves a Python index, which counts from the end if it is negative. Raises IndexError.
inline size_t position(int64_t index, size_t count) {
  const size_t resolved = index < 0 ? count + index : index;
  if (resolved >= count) {
    throw std::out_of_range("index " + std::to_string(index) + " is out of range for length " +
                            std::to_string(count));
  }
  return resolved;
}

}  // namespace ferrule::python
