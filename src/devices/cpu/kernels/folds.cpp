// Kernels that reduce each row or column to a statistic.
#include <limits>

#include "devices/cpu/kernels/math.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::FERRULE_ISA {
namespace {

// The ways to combine terms: `combine` lane by lane, and `total` for all the terms of a row.
struct Adding {
  static constexpr float kIdentity = 0;
  static HWY_INLINE Vec combine(Vec a, Vec b) { return a + b; }
  static HWY_INLINE float total(int64_t count, auto term) { return long_sum(count, term); }
};

template <bool kIsMax>
struct Choosing {
  static constexpr float kIdentity = kIsMax ? -ops::kInfinity : ops::kInfinity;
  static HWY_INLINE Vec combine(Vec a, Vec b) { return kIsMax ? maximum(a, b) : minimum(a, b); }
  static HWY_INLINE float total(int64_t count, auto term) {
    const Vec lanes = fold(count, splat(kIdentity), term,
                           [](Vec a, Vec b) FERRULE_INLINE { return combine(a, b); });
    if (!hn::AllFalse(kFloats, hn::IsNaN(lanes))) return std::numeric_limits<float>::quiet_NaN();
    return hn::GetLane(kIsMax ? hn::MaxOfLanes(kFloats, lanes) : hn::MinOfLanes(kFloats, lanes));
  }
};

// Calls `body(way, term)`, where `term(x, centre, index)` is what an element contributes.
HWY_INLINE void with_definition(Fold kind, auto body) {
  const auto itself = [](Vec x, Vec, Vec) FERRULE_INLINE { return x; };
  switch (kind) {
    case Fold::min: return body(Choosing<false>(), itself);
    case Fold::max: return body(Choosing<true>(), itself);
    case Fold::squared_distances:
      return body(Adding(), [](Vec x, Vec centre, Vec)
                                FERRULE_INLINE { return (x - centre) * (x - centre); });
    case Fold::exponentials:
      return body(Adding(), [](Vec x, Vec centre, Vec) FERRULE_INLINE {
        return hn::IfThenZeroElse(x == centre, exp2((x - centre) * splat(kLog2E)));
      });
    case Fold::match_count:
      return body(Adding(), [](Vec x, Vec centre, Vec) FERRULE_INLINE {
        return hn::IfThenElseZero(x == centre, splat(1));
      });
    default:
      return body(Choosing<false>(), [](Vec x, Vec centre, Vec index) FERRULE_INLINE {
        return hn::IfThenElse(hn::Or(x == centre, hn::IsNaN(x)), index, splat(ops::kInfinity));
      });
  }
}

template <class Way>
HWY_NOINLINE void fold_each_row(const FoldedLanes block, auto term) {
  const Vec first_indices = hn::Iota(kFloats, static_cast<float>(block.first_index));
  for (int64_t row = 0; row < block.extent.rows; ++row) {
    const float* x = block.input.at(row, 0).data;
    const Vec centre = splat(block.centres == nullptr ? 0 : block.centres[row]);
    block.results[row] =
        Way::total(block.extent.columns, [&](auto lanes, int64_t i) FERRULE_INLINE {
          return term(lanes.load(x + i), centre, first_indices + splat(static_cast<float>(i)));
        });
  }
}

template <class Way>
HWY_NOINLINE void fold_each_column(const FoldedLanes block, auto term) {
  std::fill_n(block.results, block.extent.columns, Way::kIdentity);
  for (int64_t first = 0; first < block.extent.rows; first += kBandRows) {
    const int64_t last = std::min(first + kBandRows, block.extent.rows);
    for_each_vector(block.extent.columns, [&](auto lanes, int64_t column) FERRULE_INLINE {
      const Vec centres = block.centres == nullptr ? splat(0) : lanes.load(block.centres + column);
      Vec total = splat(Way::kIdentity),
          index = splat(static_cast<float>(block.first_index + first));
      for (int64_t row = first; row < last; ++row, index += splat(1)) {
        const Vec x = lanes.load(block.input.data + row * block.input.stride + column);
        total = Way::combine(total, term(x, centres, index));
      }
      lanes.store(Way::combine(lanes.load(block.results + column), total), block.results + column);
    });
  }
}

}  // namespace

void SimdKernels::fold_rows(const FoldedLanes& block) const {
  if (block.kind == Fold::sum) return sum_rows(block.input, block.extent, 1, block.results);
  with_definition(block.kind, [&](auto way, auto term)
                                  FERRULE_INLINE { fold_each_row<decltype(way)>(block, term); });
}

void SimdKernels::fold_columns(const FoldedLanes& block) const {
  if (block.kind == Fold::sum) return sum_columns(block.input, block.extent, 1, block.results);
  with_definition(block.kind, [&](auto way, auto term)
                                  FERRULE_INLINE { fold_each_column<decltype(way)>(block, term); });
}

}  // namespace ferrule::cpu::FERRULE_ISA
HWY_AFTER_NAMESPACE();
