#pragma once

#include <cstdint>
#include <type_traits>

namespace ferrule::ops {

/// What sums and products of `T` are kept in. Integers wrap, which only unsigned ones may.
template <class T>
using Accumulator = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;

template <class T>
Accumulator<T> to_accumulator(T number) {
  return number;  // NOLINT(bugprone-signed-char-misuse): an i8 is a number, and keeps its sign
}

}  // namespace ferrule::ops
