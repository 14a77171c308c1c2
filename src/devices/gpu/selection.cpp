// The one place that finds the technique for a node.
#include <algorithm>

#include "devices/gpu/dialect.hpp"
#include "devices/gpu/fusion.hpp"
#include "devices/gpu/kernel_builder.hpp"
#include "graph/encoded_weights.hpp"
#include "ops/assembly.hpp"
#include "ops/integer_products.hpp"
#include "passes/expand_quantization.hpp"
#include "runtime/layouts.hpp"

namespace ferrule::gpu {

extern const Techniques kAttentionTechniques, kConvolutionTechniques, kLookupTechniques,
    kMatMulTechniques, kReductionTechniques, kRowTechniques, kWindowTechniques, kResizeTechniques,
    kAssemblyTechniques;

namespace {

const Technique* technique_for(const Op& op) {
  for (const Techniques table : {kAttentionTechniques, kConvolutionTechniques, kLookupTechniques,
                                 kMatMulTechniques, kReductionTechniques, kRowTechniques,
                                 kWindowTechniques, kResizeTechniques, kAssemblyTechniques}) {
    const auto found =
        std::ranges::find_if(table, [&](const Technique& row) { return row.is_for(op); });
    if (found != table.end()) return &*found;
  }
  return nullptr;
}

Operand plan_expression(const Task& task) {
  const Axes order = order_of_largest(task.epilogue_inputs, task.node.output_shape());
  Operand result = task.allocate_result(order);
  KernelBuilder kernel(task, "elementwise");
  kernel.store(task, result, {order});
  kernel.launch_each("  store(i, 0);", result.view.size());
  return result;
}

Operand plan_concat(StepBuilder& steps, int64_t axis, const NodeTask& node) {
  const ConcatLayout layout(node.inputs, axis, node.output_shape());
  const bool are_halves = std::ranges::all_of(
      node.inputs, [](const Operand& input) { return input.type == element::f16; });
  Operand result = steps.allocate(are_halves ? element::f16 : node.outputs[0].type, layout.whole);
  for (size_t i = 0; i < node.inputs.size(); ++i)
    steps.copy(node.inputs[i], result.with(layout.parts[i]));
  return result;
}

Expression expression_of(const NodeTask& node) {
  Expression expression{node.outputs[0].type, 0, node.op};
  for (size_t i = 0; i < node.inputs.size(); ++i)
    expression.arguments.push_back({node.inputs[i].type, i});
  return expression;
}

void number_computed_leaf(Expression& expression, size_t input) {
  for (Expression& argument : expression.arguments) number_computed_leaf(argument, input);
  if (!expression.op && expression.input == Expression::kComputed) expression.input = input;
}

Operand plan_fused(StepBuilder& steps, const Target& target, const Fused& fused,
                   const NodeTask& node) {
  const std::span<const Operand> leaves = node.inputs.subspan(fused.main_inputs);
  const Task whole{steps, target, node, fused.epilogue, leaves, fused.halves};
  if (!fused.main) return plan_expression(whole);

  steps.name_node(fused.main->name());
  const Inputs infos = node.infos.first(fused.main_inputs);
  const std::vector<ValueInfo> outputs = fused.main->infer(infos);
  const NodeTask main{*fused.main, infos, node.inputs.first(fused.main_inputs), outputs};
  const auto plan_main = [&](const Expression& epilogue, std::span<const Operand> inputs,
                             Halves halves) {
    return technique_for(main.op)->plan({steps, target, main, epilogue, inputs, halves}).front();
  };
  if (main.output_shape() == node.output_shape()) {
    return plan_main(fused.epilogue, leaves, fused.halves);
  }
  // The epilogue broadcasts the result, so it is a kernel of its own after all.
  return plan_epilogue(whole, fused.epilogue,
                       plan_main({outputs[0].type}, {}, {fused.halves.multiplies}));
}

}  // namespace

bool supports(const Node& node) {
  if (is_encoded_weight(node.output())) return true;
  if (!std::ranges::all_of(node.inputs, is_supported, &Value::type) ||
      !std::ranges::all_of(node.outputs, is_supported, &ValueInfo::type)) {
    return false;
  }
  if (const auto* conv = node.op.as<ops::IntegerConv>()) {
    return technique_for(conv->product)->accepts(node);
  }
  if (is_quantization(node)) return true;  // `fuse` spells it out
  if (node.op.is_view() || is_elementwise(node.op) || node.op.is<ops::Concat>()) return true;
  const Technique* technique = technique_for(node.op);
  return technique != nullptr && technique->accepts(node);
}

bool takes_epilogue(const Op& op) {
  const Technique* technique = technique_for(op);
  return technique != nullptr && technique->takes_epilogue;
}

std::vector<Operand> plan_node(StepBuilder& steps, const Target& target, const NodeTask& node) {
  if (const auto* fused = node.op.as<Fused>()) return {plan_fused(steps, target, *fused, node)};
  if (const auto* concat = node.op.as<ops::Concat>())
    return {plan_concat(steps, concat->axis, node)};
  if (is_elementwise(node.op))
    return {plan_expression({steps, target, node, expression_of(node), node.inputs})};
  const Technique* technique = technique_for(node.op);
  require(technique != nullptr, "the GPU has no kernel for {}", node.op.name());
  return technique->plan({steps, target, node, {node.outputs[0].type}});
}

Operand plan_epilogue(const Task& task, Expression epilogue, const Operand& computed) {
  std::vector<Operand> inputs(task.epilogue_inputs.begin(), task.epilogue_inputs.end());
  number_computed_leaf(epilogue, inputs.size());
  inputs.push_back(computed);
  return plan_expression(
      {task.steps, task.target, task.node, std::move(epilogue), inputs, task.halves});
}

void plan_copy(StepBuilder& steps, const Target& target, const Operand& source,
               const Operand& destination) {
  const Axes order = destination.view.order();
  KernelBuilder kernel(steps, target, "copy");
  kernel.read("source", source, {order});
  kernel.write("destination", destination, {order});
  kernel.define("VALUE", fitted(source.type, destination.type, "source(i)"));
  kernel.launch_each("  destination_set(i, VALUE);", source.view.size());
}

}  // namespace ferrule::gpu
