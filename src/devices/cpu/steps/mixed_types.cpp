// The elementwise operators that chains lack: casts, choices, comparisons, integer arithmetic and
// rare functions. Each is a step that follows the layout of its inputs.
#include "devices/cpu/steps/mixed_types.hpp"

#include "base/system/checked_tasks.hpp"
#include "runtime/layouts.hpp"

namespace ferrule::cpu {
namespace {

// For a division, or a call to the mathematical library.
constexpr int64_t kSlowCycles = 20;

// The reference kernel of an operator with one input.
ops::BlockLoop::Function reference_function(const Op& op, element::Type from, element::Type to) {
  return [=](const ops::Arguments& inputs, void* output, int64_t count) {
    const Array input{from, {&count, 1}, const_cast<void*>(inputs[0])},
        result{to, {&count, 1}, output};
    op.evaluate({&input, 1}, {&result, 1});
  };
}

MapFunction cast_function(const Kernels& kernels, element::Type from, element::Type to) {
  const Conversion conversion = kernels.conversion(from, to);
  if (conversion == nullptr) return {reference_function(ops::Cast{to}, from, to), 1};
  return {[=](const ops::Arguments& inputs, void* output, int64_t count) {
    conversion(inputs[0], output, count);
  }};
}

std::optional<MapFunction> function_for(const Kernels& kernels, const NodeTask& node) {
  if (const auto* op = node.op.as<ops::Select>())
    return {{dense_function(*op, node.outputs[0].type)}};
  if (const auto* op = node.op.as<ops::Binary>()) {
    using enum ops::Binary::Kind;
    const bool is_slow =
        op->kind == divide || op->kind == power || op->kind == modulo || op->kind == remainder;
    return {{dense_function(*op, node.inputs[0].type), is_slow ? kSlowCycles : 0}};
  }
  if (const auto* op = node.op.as<ops::Unary>()) {
    return {{reference_function(node.op, node.inputs[0].type, node.outputs[0].type),
             op->kind > ops::Unary::Kind::clip ? kSlowCycles : 0}};
  }
  if (const auto* op = node.op.as<ops::Cast>()) {
    return cast_function(kernels, node.inputs[0].type, op->to);
  }
  return std::nullopt;
}

}  // namespace

Operand plan_map(const Planning& planning, std::string_view kernel, MapFunction function,
                 std::span<const Operand> inputs, element::Type type, const Shape& shape) {
  const Axes order = order_of_largest(inputs, shape);
  Operand output = planning.steps.allocate(type, View::dense(shape, order));
  ops::BlockLoop loop(std::move(function.run), type);
  std::vector<Operand> operands{output};
  for (const Operand& input : inputs) {
    loop.add_input(input.type, input.view.broadcast(shape).transposed(order));
    operands.push_back(input);
  }

  const int64_t size = output.view.size();
  const int64_t tasks = planning.tasks_for(Hardware::cycles_to_stream(size * std::ssize(operands)) +
                                           size * function.cycles);
  planning.steps.add_step(kernel, operands, [=](const Frame& frame) {
    const ops::Arguments inputs{frame.data<void>(1), frame.data<void>(2), frame.data<void>(3)};
    for_each_checked(frame.team, tasks, [&](int64_t task) {
      loop.run(inputs, frame.data<void>(0), even_part(size, tasks, task, kCacheLine));
    });
  });
  return output;
}

Operand plan_cast(const Planning& planning, const Operand& input, element::Type type) {
  return plan_map(planning, "map", cast_function(*planning.hardware.kernels, input.type, type),
                  {&input, 1}, type, input.shape());
}

std::vector<Operand> plan_mixed_types(const Planning& planning, const NodeTask& node) {
  std::optional<MapFunction> function = function_for(*planning.hardware.kernels, node);
  if (!function) return {};
  return {plan_map(planning, "map", std::move(*function), node.inputs, node.outputs[0].type,
                   node.output_shape())};
}

}  // namespace ferrule::cpu
