#include "formats/onnx/lowering.hpp"

#include <algorithm>

#include "formats/onnx/catalog.hpp"
#include "formats/onnx/domain.hpp"
#include "formats/onnx/openvino/layers.hpp"
#include "formats/onnx/operators/conversion.hpp"
#include "formats/onnx/operators/idioms.hpp"
#include "graph/encoded_weights.hpp"

namespace ferrule::onnx {
namespace {

// A later opset could change a meaning unseen.
constexpr int64_t kNewestOpset = 29;

// The f32 value that an earlier operator's result was rounded from, or an empty handle. Going on
// from there is closer to the truth, and lets a model of f16 fuse as one of f32 does. A rounding
// that the model asks for with a Cast stays, but for one that only begins to decode weights.
Value before_rounding(Value half) {
  const Node& node = half.node();
  if (node.op.is<ops::Cast>()) {
    const std::string& type = node.origin->type;
    const bool is_asked_for = type == "Cast" || type == "CastLike" || type == "ConvertLike" ||
                              (type == "Convert" && !is_encoded_weight(half.input(0)));
    return !is_asked_for && half.input(0).type() == element::f32 ? half.input(0) : Value();
  }
  if (!node.op.is_view()) return {};
  Values inputs = node.inputs;
  inputs.front() = before_rounding(inputs.front());
  return inputs.front() ? half.graph().add(node.op, inputs) : Value();
}

bool multiplies_matrices(const OnnxNode& node) {
  return node.op_type == "MatMul" || node.op_type == "Gemm" || node.op_type == "FusedMatMul";
}

const Lowering* find_lowering(const OnnxNode& node) {
  if (layer_opset(node.domain)) return openvino::find_layer(node.op_type);
  const auto found = catalog().find(qualified_type(node));
  return found == catalog().end() ? nullptr : &found->second;
}

}  // namespace

Value widen(Value half, bool keeps_matrices) {
  if (keeps_matrices && is_half_matrix(half)) return widened_weights(half);
  const Value exact = before_rounding(half);
  return exact ? exact : cast(half, element::f32);
}

int64_t opset_of(const OnnxNode& node, const Opsets& opsets) {
  if (node.domain == kPinnedDomain) return kPinnedOpset;
  if (const std::optional<int64_t> opset = layer_opset(node.domain)) return *opset;
  const std::string domain = is_standard(node.domain) ? kStandardDomain : node.domain;
  const auto found = opsets.find(domain);
  // ONNX Runtime's optimiser forgets to import its own domain, which has only ever had one version.
  if (found == opsets.end() && domain == "com.microsoft") return 1;
  require(found != opsets.end(), "the model names no opset for {}", domain);
  if (domain != kStandardDomain) return found->second;
  // What else changed in 7 shows in an attribute, which is refused.
  const bool differed_unseen =
      node.op_type == "BatchNormalization" || node.op_type == "Dropout" || node.op_type == "PRelu";
  require(found->second >= (differed_unseen ? 7 : 1) && found->second <= kNewestOpset,
          "the model has opset {}, but only 7 to {} are supported", found->second, kNewestOpset);
  return found->second;
}

std::string qualified_type(const OnnxNode& node) {
  return is_standard(node.domain) || layer_opset(node.domain) ? node.op_type
                                                              : node.domain + "." + node.op_type;
}

bool can_lower(const OnnxNode& node) { return find_lowering(node) != nullptr; }

Values lower_node(const OnnxNode& node, Values inputs, const Opsets& opsets, Graph& graph) {
  const Lowering& lowering = *find_lowering(node);

  // The 16-bit reals are for storage: an operator computes in f32, and rounds its main result.
  const bool computes = lowering.halves != Halves::kept;
  const auto data =
      std::ranges::find_if(inputs, [](Value x) { return !x || x.type() != element::boolean; });
  const Value first = data == inputs.end() ? Value() : *data;  // past Where's condition
  for (Value& input : inputs) {
    if (computes && input && is_half(input.type())) input = widen(input, multiplies_matrices(node));
  }
  NodeContext context(node, std::move(inputs), opset_of(node, opsets), graph);
  Values results = lowering.lower(context);
  for (Value& result : results) {
    if (!computes || !first || !is_half(first.type())) break;
    if (result && result.type() == element::f32) result = cast(result, first.type());
    if (lowering.halves == Halves::widened) break;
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
