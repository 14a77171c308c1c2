#pragma once

#include <functional>
#include <span>

#include "devices/gpu/halves.hpp"
#include "devices/gpu/library.hpp"
#include "runtime/planner.hpp"

namespace ferrule::gpu {

/// What a compiled model's kernels are made for.
struct Target {
  Limits limits;
  /// Compiles a source, unless that has been done before.
  std::function<std::shared_ptr<const Kernel>(const std::string& source)> compile;
  /// The graph is marked as halves.hpp describes.
  bool allows_f16 = false;
  /// If there is one, it is asked before our own kernels are.
  std::shared_ptr<Library> library = {};
};

/// A core operator to plan, whose result is not empty, with what follows it in the same kernel.
struct Task {
  StepBuilder& steps;
  const Target& target;
  NodeTask node;
  Expression epilogue;
  /// Each broadcasts to the result.
  std::span<const Operand> epilogue_inputs;
  Halves halves = {};

  element::Type result_type() const { return halves.stores ? element::f16 : epilogue.type; }
  /// The result, dense in this order of axes.
  Operand allocate_result(const Axes& order) const {
    return steps.allocate(result_type(), View::dense(node.output_shape(), order));
  }
};

/// How the GPU does one core operator. Each file in steps/ ends with a table of these.
struct Technique {
  bool (*is_for)(const Op& op);
  /// For a node whose types are all `is_supported`; its lengths may be symbolic. If it accepts the
  /// node, `plan` has to succeed for every shape.
  bool (*accepts)(const Node& node);
  /// Returns the node's results.
  std::vector<Operand> (*plan)(const Task& task);
  /// It has one result, and writes it through `KernelBuilder::store`.
  bool takes_epilogue;
};

inline bool accepts_all(const Node& /*node*/) { return true; }

/// The row of a table, for a planner that takes an epilogue.
template <class T, Operand (*Plan)(const Task&, const T&)>
constexpr Technique technique(bool (*accepts)(const Node&) = accepts_all) {
  return {[](const Op& op) { return op.is<T>(); }, accepts,
          [](const Task& task) { return std::vector{Plan(task, *task.node.op.as<T>())}; }, true};
}

/// The same, for one that takes none.
template <class T, std::vector<Operand> (*Plan)(const Task&, const T&)>
constexpr Technique plain_technique(bool (*accepts)(const Node&) = accepts_all) {
  return {[](const Op& op) { return op.is<T>(); }, accepts,
          [](const Task& task) { return Plan(task, *task.node.op.as<T>()); }, false};
}

using Techniques = std::span<const Technique>;

bool supports(const Node& node);
bool takes_epilogue(const Op& op);
std::vector<Operand> plan_node(StepBuilder& steps, const Target& target, const NodeTask& node);
/// A kernel of its own for an epilogue of the task's inputs, after one that has left `computed`.
Operand plan_epilogue(const Task& task, Expression epilogue, const Operand& computed);
/// It converts between f32 and f16.
void plan_copy(StepBuilder& steps, const Target& target, const Operand& source,
               const Operand& destination);

}  // namespace ferrule::gpu
