#include "passes/optimize.hpp"

#include <array>

#include "passes/rules.hpp"

namespace ferrule {
namespace {

// Simplifying comes first, so that formulas have one spelling and use counts are exact.
constexpr std::array kSimplifying{
    rules::fold_shape_arithmetic,
    rules::drop_identity,
    rules::drop_reshape_and_back,
    rules::merge_transposes,
    rules::scale_encoded_weights,
    rules::reshape_encoded_weights,
    rules::transpose_encoded_weights,
    rules::transpose_matrices_in_place,
    rules::unflatten_product,
    rules::multiply_out_power,
    rules::bound_to_clip,
    rules::rejoin_slices,
};
constexpr std::array kFusing{
    rules::fold_padding,
    rules::fold_channel_affine,
    rules::merge_convolution_branches,
    rules::recognize_activation,
    rules::distribute_over_convolutions,
    rules::recognize_normalization,
    rules::recognize_log_sum_exp,
    rules::fold_normalization_affine,
    rules::recognize_attention,
    rules::recognize_grouped_heads,
    rules::fold_attention_scale,
    rules::recognize_integer_product,
    rules::recognize_dynamic_scale,
    rules::fold_shape_arithmetic,
};
// A slice in the middle of a formula would hide it.
constexpr std::array kNarrowing{rules::narrow_to_position};

std::unique_ptr<Graph> after_simplifying(std::unique_ptr<Graph> graph) {
  return rewrite(rewrite(std::move(graph), kFusing), kNarrowing);
}

}  // namespace

std::unique_ptr<Graph> optimize(const Graph& graph) {
  return after_simplifying(rewrite(graph, kSimplifying));
}

std::unique_ptr<Graph> optimize(std::unique_ptr<Graph> graph) {
  return after_simplifying(rewrite(std::move(graph), kSimplifying));
}

}  // namespace ferrule
