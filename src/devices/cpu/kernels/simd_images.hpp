#pragma once

#include "devices/cpu/kernels/images.hpp"
#include "devices/cpu/kernels/math.hpp"
#include "devices/cpu/kernels/multiply_add.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::FERRULE_ISA {

class SimdImageKernels final : public ImageKernels {
 public:
  void depthwise(const SlidingRows& rows, const DepthwiseFilter& filter) const override;
  void max_pool(const SlidingRows& rows) const override;
  void average_pool(const SlidingRows& rows, AverageFactors factors) const override;
  void interleave(std::span<const float* const> rows, Interval columns,
                  float* output) const override;
  void multiply_by_columns(const Rows& rows, Source columns, int64_t count,
                           Target output) const override;
  void make_planes(const uint8_t* pixels, int64_t count, int64_t channels,
                   std::span<const PlaneRecipe> recipes, Target planes) const override;
  void make_planes(const float* pixels, int64_t count, int64_t channels,
                   std::span<const PlaneRecipe> recipes, Target planes) const override;
};

}  // namespace ferrule::cpu::FERRULE_ISA
HWY_AFTER_NAMESPACE();
