// Interleaved pixels to planes of reals.
#include <algorithm>
#include <array>

#include "devices/cpu/kernels/simd_images.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::FERRULE_ISA {
namespace {

// A vector of each channel.
template <int kChannels, class T>
HWY_INLINE void load_channels(const T* pixels, Vec (&channels)[kChannels]) {
  const hn::Rebind<T, decltype(kFloats)> tag;
  hn::Vec<decltype(tag)> raw[kChannels];
  if constexpr (kChannels == 1) raw[0] = hn::LoadU(tag, pixels);
  if constexpr (kChannels == 2) hn::LoadInterleaved2(tag, pixels, raw[0], raw[1]);
  if constexpr (kChannels == 3) hn::LoadInterleaved3(tag, pixels, raw[0], raw[1], raw[2]);
  if constexpr (kChannels == 4) hn::LoadInterleaved4(tag, pixels, raw[0], raw[1], raw[2], raw[3]);
  FERRULE_UNROLL for (int i = 0; i < kChannels; ++i) {
    if constexpr (std::is_same_v<T, float>) {
      channels[i] = raw[i];
    } else {
      channels[i] =
          hn::ConvertTo(kFloats, hn::PromoteTo(hn::RebindToSigned<decltype(kFloats)>(), raw[i]));
    }
  }
}

template <int kChannels, class T>
void write_planes(const T* pixels, int64_t count, std::span<const PlaneRecipe> recipes,
                  Target planes) {
  const int64_t in_vectors = count / kLanes * kLanes;
  for (int64_t x = 0; x < in_vectors; x += kLanes) {
    Vec channels[kChannels];
    load_channels<kChannels>(pixels + x * kChannels, channels);
    for (int64_t plane = 0; plane < std::ssize(recipes); ++plane) {
      const auto [channel, shift, factor] = recipes[plane];
      hn::StoreU(hn::Mul(hn::Add(channels[channel], splat(shift)), splat(factor)), kFloats,
                 planes.at(plane, x).data);
    }
  }
  for (int64_t x = in_vectors; x < count; ++x) {
    for (int64_t plane = 0; plane < std::ssize(recipes); ++plane) {
      const auto [channel, shift, factor] = recipes[plane];
      *planes.at(plane, x).data =
          (static_cast<float>(pixels[x * kChannels + channel]) + shift) * factor;
    }
  }
}

template <class T>
constexpr std::array kPlaneWriters{write_planes<1, T>, write_planes<2, T>, write_planes<3, T>,
                                   write_planes<4, T>};

}  // namespace

void SimdImageKernels::make_planes(const uint8_t* pixels, int64_t count, int64_t channels,
                                   std::span<const PlaneRecipe> recipes, Target planes) const {
  kPlaneWriters<uint8_t>[channels - 1](pixels, count, recipes, planes);
}

void SimdImageKernels::make_planes(const float* pixels, int64_t count, int64_t channels,
                                   std::span<const PlaneRecipe> recipes, Target planes) const {
  kPlaneWriters<float>[channels - 1](pixels, count, recipes, planes);
}

}  // namespace ferrule::cpu::FERRULE_ISA
HWY_AFTER_NAMESPACE();
