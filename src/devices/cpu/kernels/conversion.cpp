// Casts to and from f32, with the results of the reference kernel.
#include <limits>

#include "devices/cpu/kernels/math.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::FERRULE_ISA {
namespace {

template <class T>
constexpr hn::Rebind<T, Floats> kTag;
constexpr auto kWords = kTag<int32_t>;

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

template <class From, class To>
void convert(const void* source, void* destination, int64_t count) {
  const auto* from = static_cast<const typename From::Element*>(source);
  auto* to = static_cast<typename To::Element*>(destination);
  for (; count >= kLanes; count -= kLanes, from += kLanes, to += kLanes)
    To::store(From::load(from), to);
  if (count == 0) return;
  // Narrow elements have no masked moves.
  std::array<typename From::Element, kLanes> rest{};
  std::array<typename To::Element, kLanes> converted;
  std::copy_n(from, count, rest.data());
  To::store(From::load(rest.data()), converted.data());
  std::copy_n(converted.data(), count, to);
}

template <class Format>
Conversion with_single(bool is_from_single) {
  return is_from_single ? convert<Single, Format> : convert<Format, Single>;
}

}  // namespace

Conversion SimdKernels::conversion(element::Type from, element::Type to) const {
  // A float holds every byte, so these may go through one too.
  if (from == element::u8 && to == element::i32) return convert<Integer<uint8_t>, Integer<int32_t>>;
  if (from == element::i8 && to == element::i32) return convert<Integer<int8_t>, Integer<int32_t>>;
  const bool is_from_single = from == element::f32;
  if (!is_from_single && to != element::f32) return nullptr;
  switch (is_from_single ? to : from) {
    case element::boolean: return with_single<Boolean>(is_from_single);
    case element::u8: return with_single<Integer<uint8_t>>(is_from_single);
    case element::i8: return with_single<Integer<int8_t>>(is_from_single);
    case element::i32: return with_single<Integer<int32_t>>(is_from_single);
    case element::f16: return Half::kIsNative ? with_single<Half>(is_from_single) : nullptr;
    case element::bf16: return with_single<Brain>(is_from_single);
    default: return nullptr;
  }
}

}  // namespace ferrule::cpu::FERRULE_ISA
HWY_AFTER_NAMESPACE();
