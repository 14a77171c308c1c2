#pragma once

#include <limits>

#include "devices/cpu/kernels/math.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::FERRULE_ISA {

template <class T>
inline constexpr hn::Rebind<T, Floats> kTag;
inline constexpr auto kWords = kTag<int32_t>;

// Each format reads and writes a vector of floats.
struct Single {
  using Element = float;
  static HWY_INLINE Vec load(const float* from) { return Whole().load(from); }
  static HWY_INLINE void store(Vec x, float* to) { Whole().store(x, to); }
};

template <class T>
struct Integer {
  using Element = T;
  static HWY_INLINE Vec load(const T* from) {
    if constexpr (sizeof(T) == 4) {
      return hn::ConvertTo(kFloats, hn::LoadU(kWords, from));
    } else {
      return hn::ConvertTo(kFloats, hn::PromoteTo(kWords, hn::LoadU(kTag<T>, from)));
    }
  }
  static HWY_INLINE void store(Vec x, T* to) {
    x = hn::IfThenZeroElse(hn::IsNaN(x), x);
    if constexpr (sizeof(T) == 4) {
      hn::StoreU(hn::ConvertTo(kWords, x), kWords, to);  // it saturates
    } else {
      x = clamp(x, std::numeric_limits<T>::min(), std::numeric_limits<T>::max());
      hn::StoreU(hn::DemoteTo(kTag<T>, hn::ConvertTo(kWords, x)), kTag<T>, to);
    }
  }
};

struct Boolean : Integer<uint8_t> {
  static HWY_INLINE void store(Vec x, uint8_t* to) {
    Integer::store(hn::IfThenZeroElse(x == splat(0), splat(1)), to);
  }
};

struct Half {
  using Element = hwy::float16_t;
  // Highway's emulation for older sets neither rounds nor keeps infinities.
  static constexpr bool kIsNative = HWY_TARGET != HWY_SSSE3;
  static HWY_INLINE Vec load(const Element* from) {
    return hn::PromoteTo(kFloats, hn::LoadU(kTag<Element>, from));
  }
  static HWY_INLINE void store(Vec x, Element* to) {
    hn::StoreU(hn::DemoteTo(kTag<Element>, x), kTag<Element>, to);
  }
};

// It is kept as a signed integer, which every set can narrow.
struct Brain {
  using Element = int16_t;
  static HWY_INLINE Vec load(const Element* from) {
    return hn::BitCast(kFloats,
                       hn::ShiftLeft<16>(hn::PromoteTo(kWords, hn::LoadU(kTag<Element>, from))));
  }
  static HWY_INLINE void store(Vec x, Element* to) {
    const auto bits = hn::BitCast(kWords, x);
    const auto to_nearest_even =
        hn::Set(kWords, 0x7FFF) + (hn::ShiftRight<16>(bits) & hn::Set(kWords, 1));
    const auto quiet = bits | hn::Set(kWords, 0x400000);
    const auto rounded =
        hn::IfThenElse(hn::RebindMask(kWords, hn::IsNaN(x)), quiet, bits + to_nearest_even);
    hn::StoreU(hn::DemoteTo(kTag<Element>, hn::ShiftRight<16>(rounded)), kTag<Element>, to);
  }
};

}  // namespace ferrule::cpu::FERRULE_ISA
HWY_AFTER_NAMESPACE();
