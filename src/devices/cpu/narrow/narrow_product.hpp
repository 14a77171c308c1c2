#pragma once

#include "devices/cpu/narrow/narrow_matrix.hpp"
#include "devices/cpu/planners.hpp"

namespace ferrule::cpu {

/// True if its time is that of reading the weights.
bool has_few_rows(const Layer& layer);
/// Then more than a few rows are rounded to 8 bits.
bool multiplies_bytes(const Hardware& hardware, const NarrowMatrix& matrix);

/// A MatMul by `matrix`, whose first codes are the layer's weights.
Operand plan_narrow_product(const Planning& planning, const NarrowMatrix& matrix,
                            const Layer& layer);

}  // namespace ferrule::cpu
