// Casts to and from f32, with the results of the reference kernel.
#include "devices/cpu/kernels/element_formats.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::FERRULE_ISA {
namespace {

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
