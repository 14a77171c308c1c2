#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "ferrule/element_type.hpp"

namespace ferrule {

/// What decides how weights may be packed. One pass finds it, best while they are in the cache.
struct WeightSummary {
  /// Of f32 weights.
  int64_t zeros = 0;
  /// An f32 of 2^40 or more, which is far above any trained weight, or an f16 that is not finite.
  bool has_huge = false;
  /// True if the type holds each f32 exactly. Where bf16 does, f16 is not tried.
  bool fits_bf16 = true;
  bool fits_f16 = true;

  /// There is nothing to find in other types than f32 and f16.
  static WeightSummary of(element::Type type, std::span<const std::byte> bytes);
  void add(const WeightSummary& other);
};

}  // namespace ferrule
