#include "formats/onnx/openvino/variables.hpp"

#include <algorithm>
#include <map>

#include "formats/onnx/openvino/layers.hpp"
#include "formats/onnx/topology.hpp"

namespace ferrule::onnx::openvino {
namespace {

bool is_layer_of(const OnnxNode& node, std::string_view type) {
  return node.op_type == type && layer_opset(node.domain);
}

std::string text_of(const OnnxNode& node, std::string_view name) {
  const auto found = node.attributes.find(name);
  const auto* text =
      found == node.attributes.end() ? nullptr : std::get_if<std::string>(&found->second);
  return text == nullptr ? "" : *text;
}

bool has_port(const std::vector<Port>& ports, const std::string& name) {
  return std::ranges::count(ports, name, &Port::get_any_name) > 0;
}

// True for a Gather along the first axis, by a vector that is an input.
bool picks_rows(const OnnxNode& node, const ModelBuilder& model) {
  if (!is_layer_of(node, "Gather") || node.inputs.size() != 3 || node.outputs.size() != 1)
    return false;
  const auto picker = std::ranges::find(model.inputs, node.inputs[1], &Port::get_any_name);
  const auto axis = model.weights.find(node.inputs[2]);
  const std::string batch = text_of(node, "batch_dims");
  return picker != model.inputs.end() && picker->get_partial_shape().size() == 1 &&
         axis != model.weights.end() && to_vector<int64_t>(axis->second) == Integers{0} &&
         (batch.empty() || batch == "0");
}

}  // namespace

std::vector<StateVariable> find_variables(const ModelBuilder& model,
                                          const std::vector<Port>& outputs) {
  std::vector<StateVariable> variables;
  for (const OnnxNode& node : model.nodes) {
    if (!is_layer_of(node, "ReadValue") || node.outputs.size() != 1) continue;
    const std::string name = text_of(node, "variable_id"), &value = node.outputs.front();
    require(std::ranges::count(variables, name, &StateVariable::name) == 0,
            "the variable '{}' has two ReadValue layers", name);
    const Port read(value, type_named(text_of(node, "variable_type")),
                    PartialShape(text_of(node, "variable_shape")));
    variables.push_back({name, read, {}, value, {}});
  }
  if (variables.empty()) return variables;

  std::multimap<std::string_view, const OnnxNode*> readers;
  std::map<std::string, std::string> assigned;
  for (const OnnxNode& node : model.nodes) {
    for (const std::string_view value : names_read_by(node)) readers.emplace(value, &node);
    if (is_layer_of(node, "Assign") && !node.inputs.empty()) {
      assigned[text_of(node, "variable_id")] = node.inputs.front();
    }
  }
  for (StateVariable& variable : variables) {
    variable.assigned = assigned[variable.name];
    const std::string& read = variable.read.get_any_name();
    const PartialShape& shape = variable.read.get_partial_shape();
    const bool may_pick = shape.size() > 0 && shape[0] == Dimension() &&
                          !variable.assigned.empty() && readers.count(read) == 1 &&
                          !has_port(outputs, read);
    if (const OnnxNode* reader = may_pick ? readers.find(read)->second : nullptr;
        reader != nullptr && picks_rows(*reader, model)) {
      variable.picker = reader->inputs[1];
      variable.supplied = reader->outputs.front();
    }
    if (variable.assigned == variable.supplied) variable.assigned.clear();
  }
  return variables;
}

}  // namespace ferrule::onnx::openvino
