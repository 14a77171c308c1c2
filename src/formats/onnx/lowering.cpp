#include "formats/onnx/lowering.hpp"

#include <algorithm>

#include "formats/onnx/domain.hpp"
#include "formats/onnx/operators/families.hpp"

namespace ferrule::onnx {
namespace {

// Before 7, broadcasting had other rules. A later opset than these could change a meaning unseen.
constexpr int64_t kOldestOpset = 7;
constexpr int64_t kNewestOpset = 29;

const Lowering* find_lowering(const OnnxNode& node) {
  if (!is_standard(node.domain)) return nullptr;
  for (const Family family :
       {kElementwiseOperators, kActivationOperators, kShapeOperators, kIndexingOperators,
        kGeneratingOperators, kMatrixOperators, kWindowOperators, kNormalizingOperators,
        kReducingOperators, kResizingOperators}) {
    const auto found = std::ranges::find(family, node.op_type, &Lowering::op_type);
    if (found != family.end()) return &*found;
  }
  return nullptr;
}

bool is_half(Value value) {
  return value && (value.type() == element::f16 || value.type() == element::bf16);
}

}  // namespace

bool can_lower(const OnnxNode& node) { return find_lowering(node) != nullptr; }

Values lower_node(const OnnxNode& node, Values inputs, int64_t opset, Graph& graph) {
  require(opset >= kOldestOpset && opset <= kNewestOpset,
          "the model has opset {}, but only {} to {} are supported", opset, kOldestOpset,
          kNewestOpset);
  const Lowering& lowering = *find_lowering(node);

  // The 16-bit reals are for storage: an operator computes in f32, and rounds its main result.
  const bool computes = lowering.halves == Halves::widened;
  const Value first = inputs.empty() ? Value() : inputs.front();
  for (Value& input : inputs) {
    if (computes && is_half(input)) input = cast(input, element::f32);
  }
  NodeContext context(node, std::move(inputs), opset, graph);
  Values results = lowering.lower(context);
  if (computes && is_half(first) && results.front().type() == element::f32) {
    results.front() = cast(results.front(), first.type());
  }

  context.require_all_read();
  results.resize(node.outputs.size());
  for (size_t i = 0; i < results.size(); ++i) {
    require(results[i] || !context.wants_output(i), "output {} ('{}') is not supported", i,
            node.outputs[i]);
  }
  return results;
}

}  // namespace ferrule::onnx
