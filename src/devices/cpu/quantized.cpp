#include "devices/cpu/planners.hpp"
#include "ops/exact_convolution.hpp"

namespace ferrule::cpu {

std::vector<Operand> plan_quantized(const Planning& planning, const NodeTask& node) {
  const auto* exact = node.op.as<ops::ExactConv>();
  if (exact == nullptr || node.outputs[0].type != element::f32) return {};
  if (exact->conv.window.axes.size() > 3) return {};
  const Op direct = Fused<ops::Conv>{.main = exact->conv, .has_dense_weights = false};
  return plan_node(planning, {direct, node.infos, node.inputs, node.outputs});
}

}  // namespace ferrule::cpu
