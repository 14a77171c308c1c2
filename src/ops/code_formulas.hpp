#pragma once

#include <functional>

#include "ops/formula.hpp"

// Quantisation spelt out in plain operators on f32, which holds every code exactly.
namespace ferrule {

/// codes - zero_point, as f32. The zero point may be an empty handle.
Value centered(Value codes, Value zero_point);
/// True for an empty handle too.
bool is_all_zero(Value zero_point);
/// The codes that lie nearest to this many steps above the zero point, whose type they have. It is
/// an empty handle unless that is an integer of up to 16 bits.
Value to_integer_codes(Value steps, Value zero_point);

/// Makes `axis` into two, of which the second has the length `size`. Zeros fill up the last run.
Value in_runs(Value x, int64_t axis, int64_t size);
/// Makes sure that broadcasting with a parameter has not made `result` larger than `x`.
Value with_shape_of(Value x, Value result);

/// The formula's result. If the inputs are constant, so is that, however much larger it is, and
/// what came between is freed. The formula reads no other values. Inputs may be empty handles.
Value precomputed(const Values& inputs, const std::function<Value(const Values&)>& formula);

}  // namespace ferrule
