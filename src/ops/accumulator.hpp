#pragma once

#include <cstdint>
#include <type_traits>

namespace ferrule::ops {

/// What sums and products of `T` are kept in. Integers wrap, which only unsigned ones may.
template <class T>
using Accumulator = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;

}  // namespace ferrule::ops
