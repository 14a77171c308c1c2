#pragma once

#include "devices/cpu/quantized/code_operators.hpp"
#include "passes/rewrite.hpp"

// The rewrites that keep a quantised graph in 8 bits, by the file that defines them.
namespace ferrule::cpu {

// code_rules.cpp

/// Of a Quantize or a Dequantize of bytes that has one constant scale and zero point, as if the
/// codes were u8.
std::optional<ops::Coding> coding_of(Value value);
/// A Dequantize that has a coding.
bool is_dequantized(Value value);
/// The same codes as u8, and so 128 more if they are i8.
Value as_unsigned(Value codes);

/// What a Quantize with a coding does, together with a clip that only it reads.
struct Rounded {
  Value reals;
  Rounding rounding;

  static std::optional<Rounded> of(Value root, const Uses& uses);
  /// For a clip that comes before those that it has.
  void clip_first(const ops::Unary& clip);
};

Value quantize_as_unsigned(Value root, const Uses& uses);
/// Moves codes in the place of reals, through views, Concat, Pad, max pools and the like.
Value quantize_before_moving(Value root, const Uses& uses);
Value decode_after_moving(Value root, const Uses& uses);
Value pool_codes(Value root, const Uses& uses);
/// Any elementwise function of one tensor's codes becomes a table, or nothing if it changes none.
Value tabulate(Value root, const Uses& uses);
Value combine_codes(Value root, const Uses& uses);
/// Codes that would be decoded at once are never made.
Value skip_round_trip(Value root, const Uses& uses);
Value convert_codes(Value root, const Uses& uses);

// integer_layer_rules.cpp

Value start_integer_layer(Value root, const Uses& uses);
/// Scales, biases, a residual and an activation.
Value extend_integer_layer(Value root, const Uses& uses);
Value requantize_in_layer(Value root, const Uses& uses);
Value add_codes_in_layer(Value root, const Uses& uses);
Value look_up_in_layer(Value root, const Uses& uses);
Value quantize_input_in_layer(Value root, const Uses& uses);

}  // namespace ferrule::cpu
