#pragma once

#include "devices/cpu/convolution/prologue.hpp"

// Convolution by Winograd's minimal filtering, in which m outputs of r taps take m + r - 1 products
// in place of m r. A 3x3 window of stride 1 has that along both axes. Any other has it along its
// rows, which are cut into pieces of a few taps.
namespace ferrule::cpu {

Operand plan_winograd(const Planning& planning, const ops::Conv& conv, const Layer& layer,
                      WinogradForm form, const std::optional<Prologue>& prologue);

}  // namespace ferrule::cpu
