#pragma once

#include "passes/rewrite.hpp"

namespace ferrule::cpu {

/// Makes a product or a convolution a `Fused` one.
Value start_epilogue(Value root, const Uses& uses);
/// Has that take over the elementwise operator that follows it.
Value extend_epilogue(Value root, const Uses& uses);

}  // namespace ferrule::cpu
