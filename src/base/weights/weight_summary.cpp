#include "base/weights/weight_summary.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

namespace ferrule {
namespace {

// The compiler's own vectors, which every target has.
using FourWords = uint32_t __attribute__((vector_size(16)));

// A short last vector is filled up with zeros. Returns how many words those are.
int64_t for_each_four_words(std::span<const std::byte> bytes, auto body) {
  FourWords words;
  for (; bytes.size() >= sizeof words; bytes = bytes.subspan(sizeof words)) {
    std::memcpy(&words, bytes.data(), sizeof words);
    body(words);
  }
  words = FourWords{};
  std::ranges::copy(bytes, reinterpret_cast<std::byte*>(&words));
  body(words);
  return static_cast<int64_t>((sizeof words - bytes.size()) / sizeof(uint32_t));
}

uint32_t any_lane(FourWords words) { return words[0] | words[1] | words[2] | words[3]; }

constexpr uint32_t kSignBit = 1U << 31;

// For floats whose low bits are zero already.
bool are_in_range_of_f16(std::span<const std::byte> bytes) {
  using FourInts = int32_t __attribute__((vector_size(16)));
  using FourFloats = float __attribute__((vector_size(16)));
  FourInts strays{};
  for_each_four_words(bytes, [&](FourWords words) {
    const auto size = std::bit_cast<FourFloats>(words & ~kSignBit);
    // Adding a half rounds to the steps of a subnormal f16.
    strays |= ~(size <= 65504) | ((size < 0x1p-14F) & ((size + 0.5F) - 0.5F != size));
  });
  return any_lane(std::bit_cast<FourWords>(strays)) == 0;
}

WeightSummary summarize_floats(std::span<const std::byte> bytes) {
  constexpr uint32_t past_bf16 = 0xFFFF, past_f16 = 0x1FFF;
  constexpr uint32_t carries_huge_to_sign = kSignBit - std::bit_cast<uint32_t>(0x1p40F);
  FourWords used{}, huge{}, zeros{};
  const int64_t padding = for_each_four_words(bytes, [&](FourWords words) {
    const FourWords size = words & ~kSignBit;
    used |= size;
    huge |= size + carries_huge_to_sign;
    zeros -= std::bit_cast<FourWords>(size == 0);
  });
  const bool fits_bf16 = (any_lane(used) & past_bf16) == 0;
  return {.zeros = int64_t{zeros[0]} + zeros[1] + zeros[2] + zeros[3] - padding,
          .has_huge = (any_lane(huge) & kSignBit) != 0,
          .fits_bf16 = fits_bf16,
          .fits_f16 = any_lane(used) == 0 || (!fits_bf16 && (any_lane(used) & past_f16) == 0 &&
                                              are_in_range_of_f16(bytes))};
}

WeightSummary summarize_halves(std::span<const std::byte> bytes) {
  FourWords carries{};
  for_each_four_words(bytes, [&](FourWords two) { carries |= (two & 0x7C007C00) + 0x04000400; });
  return {.has_huge = (any_lane(carries) & 0x80008000) != 0};
}

}  // namespace

WeightSummary WeightSummary::of(element::Type type, std::span<const std::byte> bytes) {
  if (type == element::f32) return summarize_floats(bytes);
  return type == element::f16 ? summarize_halves(bytes) : WeightSummary();
}

void WeightSummary::add(const WeightSummary& other) {
  zeros += other.zeros;
  has_huge |= other.has_huge;
  fits_bf16 &= other.fits_bf16;
  fits_f16 &= other.fits_f16;
}

}  // namespace ferrule
