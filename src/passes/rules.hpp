#pragma once

#include "ops/shapes.hpp"
#include "passes/rewrite.hpp"

// The rewrites that help every device, by the file that defines them.
namespace ferrule::rules {

// simplify.cpp
Value fold_shape_arithmetic(Value root, const Uses& uses);
Value drop_identity(Value root, const Uses& uses);
Value drop_reshape_and_back(Value root, const Uses& uses);
Value merge_transposes(Value root, const Uses& uses);
Value transpose_matrices_in_place(Value root, const Uses& uses);
Value unflatten_product(Value root, const Uses& uses);
Value multiply_out_power(Value root, const Uses& uses);
Value bound_to_clip(Value root, const Uses& uses);

// expand_quantization.cpp
Value transpose_encoded_weights(Value root, const Uses& uses);

// merge_into_dequantize.cpp
Value scale_encoded_weights(Value root, const Uses& uses);
Value reshape_encoded_weights(Value root, const Uses& uses);

// rejoin_slices.cpp
Value rejoin_slices(Value root, const Uses& uses);

// fold_into_convolution.cpp
Value fold_padding(Value root, const Uses& uses);
/// With constant filters and bias, and one reader.
bool is_sole_convolution(Value value, const Uses& uses);
Value fold_channel_affine(Value root, const Uses& uses);
Value distribute_over_convolutions(Value root, const Uses& uses);

// merge_branches.cpp
Value merge_convolution_branches(Value root, const Uses& uses);

// recognize_activation.cpp
Value recognize_activation(Value root, const Uses& uses);

// recognize_normalization.cpp
Value recognize_normalization(Value root, const Uses& uses);
Value recognize_log_sum_exp(Value root, const Uses& uses);
Value fold_normalization_affine(Value root, const Uses& uses);

// recognize_attention.cpp
Value recognize_attention(Value root, const Uses& uses);
Value fold_attention_scale(Value root, const Uses& uses);

// recognize_dynamic_quantization.cpp
Value recognize_integer_product(Value root, const Uses& uses);
Value recognize_dynamic_scale(Value root, const Uses& uses);

// recognize_grouped_heads.cpp
Value recognize_grouped_heads(Value root, const Uses& uses);

// narrow_to_position.cpp
Value narrow_to_position(Value root, const Uses& uses);

}  // namespace ferrule::rules
