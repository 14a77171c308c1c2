#include "import.hpp"

#include "ferrule/error.hpp"
#include "ferrule/model_builder.hpp"

namespace ferrule::ort {
namespace {

// For a value whose type is inferred, so that what is declared may be anything.
Port unchecked_port(Ort::ConstValueInfo value) try { return to_port(value); } catch (const Error&) {
  return {value.GetName(), element::f32, PartialShape::dynamic()};
}

template <class T>
T single_value(Ort::ConstOpAttr attribute) {
  T value{};
  Ort::ThrowOnError(attribute.GetValue(value));
  return value;
}

template <class T>
std::vector<T> list_value(Ort::ConstOpAttr attribute) {
  std::vector<T> values;
  Ort::ThrowOnError(attribute.GetValueArray(values));
  return values;
}

Attribute to_attribute(Ort::ConstOpAttr attribute) {
  OrtOpAttrType type = ORT_OP_ATTR_UNDEFINED;
  const Ort::Status undefined_if_rare(Ort::GetApi().OpAttr_GetType(attribute, &type));
  switch (type) {
    case ORT_OP_ATTR_INT: return single_value<int64_t>(attribute);
    case ORT_OP_ATTR_INTS: return list_value<int64_t>(attribute);
    case ORT_OP_ATTR_FLOAT: return single_value<float>(attribute);
    case ORT_OP_ATTR_FLOATS: return list_value<float>(attribute);
    case ORT_OP_ATTR_STRING: return single_value<std::string>(attribute);
    case ORT_OP_ATTR_STRINGS: return list_value<std::string>(attribute);
    case ORT_OP_ATTR_TENSOR: {
      Ort::Value tensor;
      Ort::ThrowOnError(attribute.GetTensorAttributeAsOrtValue(tensor));
      return to_tensor(tensor.GetConst(), Ownership::copied);
    }
    default: return Tensor();  // as in a file: the kinds that no lowering takes
  }
}

void add_weight(Ort::ConstValueInfo initializer, Ownership ownership, ModelBuilder& graph) {
  const std::string name = initializer.GetName();
  if (graph.weights.contains(name)) return;
  Ort::ConstValue value;
  Ort::ThrowOnError(initializer.GetInitializer(value));  // which maps external data
  graph.weights.emplace(name, to_tensor(value, ownership));
}

OnnxNode to_node(Ort::ConstNode source, Ownership weights);

std::shared_ptr<const ModelBuilder> to_subgraph(Ort::ConstGraph source, Ownership weights) {
  const auto graph = std::make_shared<ModelBuilder>();
  for (const Ort::ConstValueInfo& weight : source.GetInitializers()) {
    add_weight(weight, weights, *graph);
  }
  for (const Ort::ConstValueInfo& input : source.GetInputs()) {
    if (!graph->weights.contains(input.GetName())) graph->inputs.push_back(unchecked_port(input));
  }
  for (const Ort::ConstValueInfo& output : source.GetOutputs()) {
    graph->outputs.push_back(unchecked_port(output));
  }
  for (const Ort::ConstNode& node : source.GetNodes())
    graph->nodes.push_back(to_node(node, weights));
  return graph;
}

OnnxNode to_node(Ort::ConstNode source, Ownership weights) {
  OnnxNode node{.op_type = source.GetOperatorType(),
                .inputs = names_of(source.GetInputs()),
                .outputs = names_of(source.GetOutputs()),
                .name = source.GetName(),
                .domain = source.GetDomain()};
  for (const Ort::ConstOpAttr& attribute : source.GetAttributes()) {
    node.attributes[attribute.GetName()] = to_attribute(attribute);
  }
  for (const auto& [name, subgraph] : source.GetSubgraphs()) {
    node.attributes[name] = to_subgraph(subgraph, weights);
  }
  return node;
}

Port input_port(Ort::ConstValueInfo value, const Options& options) {
  Port port = to_port(value);
  const auto shape = options.shapes.find(port.get_any_name());
  if (shape == options.shapes.end()) return port;
  return port.with_shape(shape->second);
}

ValueInfos without_absent(ValueInfos values) {
  erase_if(values, [](Ort::ConstValueInfo value) { return value == nullptr; });
  return values;
}

}  // namespace

std::vector<std::string> names_of(const ValueInfos& values) {
  std::vector<std::string> names;
  names.reserve(values.size());
  for (const Ort::ConstValueInfo& value : values) names.push_back(value ? value.GetName() : "");
  return names;
}

ValueInfos values_read_by(Ort::ConstNode node) {
  ValueInfos values = node.GetInputs();
  for (const Ort::ConstValueInfo& value : node.GetImplicitInputs()) values.push_back(value);
  return without_absent(std::move(values));
}

ValueInfos values_made_by(Ort::ConstNode node) { return without_absent(node.GetOutputs()); }

std::shared_ptr<Model> import_model(const Piece& piece, const Options& options, Ownership weights) {
  ModelBuilder model{.metadata = {.name = piece.graph.GetName()}};
  for (const auto& [domain, version] : piece.graph.GetOperatorSets()) {
    model.metadata.opsets[domain.empty() ? "ai.onnx" : domain] = version;
  }
  for (const Ort::ConstValueInfo& input : piece.inputs) {
    model.inputs.push_back(input_port(input, options));
  }
  for (const Ort::ConstValueInfo& output : piece.outputs) {
    model.outputs.push_back(unchecked_port(output));
  }
  for (const Ort::ConstNode& node : piece.nodes) {
    model.nodes.push_back(to_node(node, weights));
    for (const Ort::ConstValueInfo& value : values_read_by(node)) {
      if (value.IsConstantInitializer()) add_weight(value, weights, model);
    }
  }
  return std::move(model).build();
}

}  // namespace ferrule::ort
