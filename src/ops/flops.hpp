#pragma once

#include <algorithm>
#include <cstdint>

namespace ferrule::ops {

/// Of so many sums of so many products. It stops at weeks of work, short of overflow.
inline int64_t flops_of_sums(int64_t sums, double products) {
  constexpr double most = 0x1p60;
  return static_cast<int64_t>(std::min(2 * static_cast<double>(sums) * products, most));
}

}  // namespace ferrule::ops
