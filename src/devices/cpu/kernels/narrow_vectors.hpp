#pragma once

#include "devices/cpu/kernels/byte_rows.hpp"
#include "devices/cpu/kernels/element_formats.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::FERRULE_ISA {

const ByteRowKernels& byte_row_kernels();

// Weights are fetched as data that is used once, so that they do not push the plan and the keys out
// of the cache: 5% of a token on Zen 5, where the lead makes little difference. Unlike the
// hardware's, this fetching runs on over pages, and into the next layer's weights.
HWY_INLINE void fetch_ahead_of(const std::byte* weights) {
  constexpr int64_t lead = 3072;
  __builtin_prefetch(weights + lead, 0, 0);
}

template <class Format>
HWY_INLINE Vec take_vector(const std::byte*& next) {
  const auto* elements = reinterpret_cast<const typename Format::Element*>(next);
  next += kLanes * sizeof(*elements);
  return Format::load(elements);
}

HWY_INLINE Vec take_scales(element::Type type, const std::byte*& next) {
  return type == element::f32   ? take_vector<Single>(next)
         : type == element::f16 ? take_vector<Half>(next)
                                : take_vector<Brain>(next);
}

}  // namespace ferrule::cpu::FERRULE_ISA
HWY_AFTER_NAMESPACE();
