#pragma once

#include <cstdint>

#include "base/view.hpp"

// What a model may ask for, each far above any real one. docs/limits.md tells users of them.
namespace ferrule {

/// In one tensor, and so along one axis: the 48 bits of an address, which leave byte sizes and
/// strides far from overflow. What is allocated has to fit the machine's memory too.
inline constexpr int64_t kMaxElements = int64_t{1} << 48;

/// In a model's file: in all its graphs together, with a function's counted at each call.
inline constexpr int64_t kMaxNodes = 1'000'000;

/// Of subgraphs and functions in one another. Reading and running them recurses.
inline constexpr int kMaxNesting = 64;

}  // namespace ferrule
