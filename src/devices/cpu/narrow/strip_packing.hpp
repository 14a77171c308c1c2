#pragma once

#include "devices/cpu/kernels/narrow.hpp"
#include "runtime/step_builder.hpp"

namespace ferrule::cpu {

/// Some columns of narrow weights, as the model has them. The parameters are f32, with a row for
/// each block.
struct NarrowColumns {
  Tensor codes;
  int codes_per_element = 1;
  Tensor scales;
  Tensor zeros;
};

inline bool are_signed(element::Type codes) {
  return codes == element::i8 || codes == element::i4 || codes == element::i2;
}

/// Fills zeroed memory from `offset` on with their strips, which then stand in for the codes.
void pack_strips(StepBuilder& steps, const Kernels& kernels, const NarrowFormat& format,
                 int64_t depth, const NarrowColumns& columns, std::byte* strips, int64_t offset);

}  // namespace ferrule::cpu
