// OpenVINO's IR spells compressed weights out: codes are converted, a zero point is subtracted, a
// scale multiplies them, and groups are reshaped away. All of that is one Dequantize.
#include "graph/encoded_weights.hpp"
#include "ops/code_formulas.hpp"
#include "ops/quantization.hpp"
#include "ops/views.hpp"
#include "passes/rules.hpp"

namespace ferrule::rules {
namespace {

bool is_decoded_from_bytes(Value weights) {
  return weights.node().op == ops::Dequantize{} && is_encoded_weight(weights) &&
         element::size_of(weights.input(0).type()) == 1;
}

// As a scale or a zero point of the weights, if it is known and does not enlarge them.
Value as_parameter_of(Value weights, Value term) {
  if (!(term.constant() || is_encoded_weight(term)) || term.rank() > weights.rank() ||
      broadcast_shapes(weights.shape(), term.shape()) != weights.shape()) {
    return {};
  }
  term = term.graph().add_constant(compute(term));
  return product(term.shape()) == 1 ? reshape(term, Shape{})
                                    : unsqueeze(term, all_axes(weights.rank() - term.rank()));
}

// The integer kernels take only a zero point that is a code.
Value as_code_if_exact(Value zero_point, element::Type codes) {
  if (!ops::is_byte(codes)) return zero_point;
  const Value code = cast(zero_point, codes);
  return to_vector<float>(code.constant()) == to_vector<float>(zero_point.constant()) ? code
                                                                                      : zero_point;
}

// The axis that takes in the one after it, if that is all that differs.
std::optional<int64_t> merged_axis(const Shape& before, const Shape& after) {
  for (int64_t axis = 0; axis + 1 < std::ssize(before); ++axis) {
    Shape merged = before;
    merged[axis] *= merged[axis + 1];
    merged.erase(merged.begin() + axis + 1);
    if (merged == after) return axis;
  }
  return std::nullopt;
}

}  // namespace

Value scale_encoded_weights(Value root, const Uses& /*uses*/) {
  const bool subtracts = root.node().op == ops::Binary{ops::Binary::Kind::subtract};
  if (!subtracts && root.node().op != ops::Binary{ops::Binary::Kind::multiply}) return {};
  const Value weights = root.input(0);
  if (!is_decoded_from_bytes(weights) || scalar_of(weights.input(1)) != 1) return {};
  Values inputs = weights.node().inputs;
  const Value term =
      subtracts && !is_all_zero(inputs[2]) ? Value() : as_parameter_of(weights, root.input(1));
  if (!term) return {};
  inputs[subtracts ? 2 : 1] = subtracts ? as_code_if_exact(term, inputs[0].type()) : term;
  return root.graph().add(ops::Dequantize{}, inputs);
}

// Where two axes become one, a parameter that is the same along the second serves a block.
Value reshape_encoded_weights(Value root, const Uses& /*uses*/) {
  if (!root.is<ops::Reshape>() || !is_static(root.shape()) || !is_decoded_from_bytes(root.input(0)))
    return {};
  const Shape before = to_shape(root.input(0).shape()), after = to_shape(root.shape());
  Values inputs = root.input(0).node().inputs;
  inputs[0] = reshape(inputs[0], after);
  if (inputs[1].rank() == 0 && inputs[2].rank() == 0)
    return root.graph().add(ops::Dequantize{}, inputs);

  const std::optional<int64_t> axis = merged_axis(before, after);
  if (!axis) return {};
  const auto varies_along = [&](int64_t along) {
    return std::ranges::any_of(std::span(inputs).subspan(1),
                               [&](Value x) { return x.rank() > 0 && x.shape()[along] != 1; });
  };
  const bool has_blocks = varies_along(*axis) && !varies_along(*axis + 1) && before[*axis + 1] > 1;
  const bool varies = varies_along(*axis) || varies_along(*axis + 1);
  for (Value& parameter : std::span(inputs).subspan(1)) {
    if (parameter.rank() == 0) continue;
    Shape shape = to_shape(parameter.shape());
    if (varies && !has_blocks) {
      std::copy_n(before.begin() + *axis, 2, shape.begin() + *axis);
      parameter = expand(parameter, integers(root.graph(), shape));
    }
    shape[*axis] *= shape[*axis + 1];
    shape.erase(shape.begin() + *axis + 1);
    parameter = reshape(parameter, shape);
  }
  return root.graph().add(
      has_blocks ? ops::Dequantize{*axis, before[*axis + 1]} : ops::Dequantize{}, inputs);
}

}  // namespace ferrule::rules
