#pragma once

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "devices/cpu/kernels/kernels.hpp"

/// For loops over registers: an array of vectors stays in them only if every index is constant.
/// g++ 12 ignores it on a loop over a range in a template.
#define FERRULE_UNROLL _Pragma("GCC unroll 32")
/// For lambdas that take or hold vectors.
#define FERRULE_INLINE __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::FERRULE_ISA {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vec = hn::Vec<Floats>;
inline constexpr Floats kFloats;
inline constexpr int64_t kLanes = hn::MaxLanes(kFloats);
inline constexpr int kRegisters = HWY_ARCH_X86 && kLanes < 16 ? 16 : 32;
inline constexpr int kTileVectors = kRegisters / 8;

class SimdKernels final : public Kernels {
 public:
  constexpr SimdKernels() : Kernels(kLanes, kTileVectors * kLanes) {}

  void multiply_panel(const PanelProduct& product) const override;
  void multiply_unpacked(const UnpackedProduct& product) const override;
  void multiply_wide(const WideProduct& product) const override;
  const ScaledKernels& scaled() const override;
  const NarrowKernels& narrow() const override;
  const DecoderKernels& decoder() const override;
  const CodeKernels& codes() const override;
  void winograd_inputs(WinogradForm form, const Rows& tiles, Target output,
                       int64_t point_stride) const override;
  bool winograd_outputs(WinogradForm form, const WinogradTile& tile) const override;
  const ImageKernels& images() const override;
  void unary(const ops::Unary& op, Source x, Target output, Extent extent) const override;
  void scale_columns(Target x, Extent extent, const float* factors,
                     const float* terms) const override;
  void binary(const ops::Binary& op, Source a, Source b, Target output,
              Extent extent) const override;
  bool attend(Arithmetic arithmetic, const AttentionTask& task) const override;
  void exponentiate(const SoftmaxRows& rows) const override;
  void softmax_columns(Source x, float* output, Extent extent) const override;
  void normalize(const NormalizedRows& rows) const override;
  void sum_columns(Source x, Extent extent, float factor, float* sums) const override;
  void sum_rows(Source x, Extent extent, float factor, float* sums) const override;
  void fold_rows(const FoldedLanes& block) const override;
  void fold_columns(const FoldedLanes& block) const override;
  Conversion conversion(element::Type from, element::Type to) const override;
};

HWY_INLINE Vec splat(float value) { return hn::Set(kFloats, value); }

/// Reads and writes whole vectors.
struct Whole {
  HWY_INLINE Vec load(const float* from) const { return hn::LoadU(kFloats, from); }
  HWY_INLINE void store(Vec value, float* to) const { hn::StoreU(value, kFloats, to); }
  HWY_INLINE Vec pad(Vec value, Vec /*filler*/) const { return value; }
};

/// Reads and writes the first `count` lanes.
struct Part {
  size_t count;

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  HWY_INLINE Vec load(const float* from) const {
    return hn::MaskedLoad(hn::FirstN(kFloats, count), kFloats, from);
  }
  HWY_INLINE void store(Vec value, float* to) const {
    hn::BlendedStore(value, hn::FirstN(kFloats, count), kFloats, to);
  }
#else  // no masked moves
  HWY_INLINE Vec load(const float* from) const {
    std::array<float, kLanes> lanes{};
    std::memcpy(lanes.data(), from, count * sizeof(float));
    return hn::LoadU(kFloats, lanes.data());
  }
  HWY_INLINE void store(Vec value, float* to) const {
    std::array<float, kLanes> lanes;
    hn::StoreU(value, kFloats, lanes.data());
    std::memcpy(to, lanes.data(), count * sizeof(float));
  }
#endif
  /// Puts `filler` in the other lanes.
  HWY_INLINE Vec pad(Vec value, Vec filler) const {
    return hn::IfThenElse(hn::FirstN(kFloats, count), value, filler);
  }
};

/// Calls `body(lanes, index)` for each vector of `count` elements. `lanes` is a `Whole`, or a
/// `Part` for what is left over, so that no kernel has a scalar tail.
HWY_INLINE void for_each_vector(int64_t count, auto body) {
  int64_t index = 0;
  for (; index + kLanes <= count; index += kLanes) body(Whole(), index);
  if (index < count) body(Part{static_cast<size_t>(count - index)}, index);
}

/// Stores `value_at(lanes, index)` for `count` elements, and returns their sums by lane. Four
/// vectors are computed before any is stored, so that their chains of operations can be
/// interleaved.
HWY_INLINE Vec fill(float* output, int64_t count, auto value_at) {
  Vec sums = splat(0);
  int64_t index = 0;
  for (; index + 4 * kLanes <= count; index += 4 * kLanes) {
    Vec values[4];
    FERRULE_UNROLL for (int i = 0; i < 4; ++i) values[i] = value_at(Whole(), index + i * kLanes);
    FERRULE_UNROLL for (int i = 0; i < 4; ++i) Whole().store(values[i],
                                                             output + index + i * kLanes);
    sums += (values[0] + values[1]) + (values[2] + values[3]);
  }
  for_each_vector(count - index, [&](auto lanes, int64_t rest) FERRULE_INLINE {
    const Vec value = value_at(lanes, index + rest);
    lanes.store(value, output + index + rest);
    sums += lanes.pad(value, splat(0));
  });
  return sums;
}

/// Combines `term(lanes, index)` over `count` elements, lane by lane, in four independent chains.
HWY_INLINE Vec fold(int64_t count, Vec identity, auto term, auto combine) {
  Vec chains[4] = {identity, identity, identity, identity};
  int64_t index = 0;
  for (; index + 4 * kLanes <= count; index += 4 * kLanes) {
    FERRULE_UNROLL for (int i = 0; i < 4; ++i) {
      chains[i] = combine(chains[i], term(Whole(), index + i * kLanes));
    }
  }
  for_each_vector(count - index, [&](auto lanes, int64_t rest) FERRULE_INLINE {
    chains[0] = combine(chains[0], lanes.pad(term(lanes, index + rest), identity));
  });
  return combine(combine(chains[0], chains[1]), combine(chains[2], chains[3]));
}

HWY_INLINE float sum(int64_t count, auto term) {
  const Vec lanes = fold(count, splat(0), term, [](Vec a, Vec b) FERRULE_INLINE { return a + b; });
  return hn::GetLane(hn::SumOfLanes(kFloats, lanes));
}

/// Adding this many terms at a time, and then their sums, keeps rounding from growing with length.
inline constexpr int64_t kTermsPerSum = 256;

HWY_INLINE float long_sum(int64_t count, auto term) {
  double total = 0;
  for (int64_t first = 0; first < count; first += kTermsPerSum * kLanes) {
    total += sum(std::min(kTermsPerSum * kLanes, count - first),
                 [&](auto lanes, int64_t i) FERRULE_INLINE { return term(lanes, first + i); });
  }
  return static_cast<float>(total);
}

/// Going down columns, few enough rows at a time that the cache lines of one vector are still there
/// for the next.
inline constexpr int64_t kBandRows = 32;

/// Calls `body(std::integral_constant<int, value>())`, for a value from 1 to `kMost`.
template <int kMost>
HWY_INLINE void with_constant(int64_t value, auto body) {
  if constexpr (kMost > 1) {
    if (value < kMost) return with_constant<kMost - 1>(value, body);
  }
  body(std::integral_constant<int, kMost>());
}

}  // namespace ferrule::cpu::FERRULE_ISA
HWY_AFTER_NAMESPACE();
