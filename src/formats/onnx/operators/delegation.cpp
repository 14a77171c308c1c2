#include "formats/onnx/operators/delegation.hpp"

#include "formats/onnx/catalog.hpp"
#include "formats/onnx/lowering.hpp"

namespace ferrule::onnx {

Value lower_as(std::string_view type, NodeContext& node) {
  return catalog().at(type).lower(node).front();
}

Delegate::Delegate(std::string op_type, int64_t opset, std::string domain)
    : node_{.op_type = std::move(op_type), .domain = std::move(domain)}, opset_(opset) {}

Values Delegate::lower(Values inputs, size_t output_count) const {
  OnnxNode node = node_;
  for (const Value input : inputs) node.inputs.emplace_back(input ? "input" : "");
  node.outputs.assign(output_count, "output");
  Graph& graph = inputs.front().graph();
  return lower_node(node, std::move(inputs), {{node.domain, opset_}}, graph);
}

}  // namespace ferrule::onnx
