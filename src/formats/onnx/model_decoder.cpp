#include "formats/onnx/model_decoder.hpp"

#include <optional>

#include "base/error.hpp"
#include "formats/onnx/domain.hpp"
#include "formats/onnx/element_types.hpp"

// The field numbers are those of onnx.proto.
namespace ferrule::onnx {
namespace {

using namespace wire;

// Graphs nest through attributes, and decoding recurses with them.
constexpr int kMaxNesting = 64;

// A ValueInfoProto. Anything but a tensor has no data type.
struct Declaration {
  std::string name;
  std::optional<int64_t> data_type;
  PartialShape shape = PartialShape::dynamic();
};

Dimension decode_dimension(Message message) {
  Dimension dimension;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case varint(1): dimension = std::max<int64_t>(message.get_int64(), -1); break;
      case delimited(2): dimension = Dimension(message.get_string()); break;
      default: message.skip();
    }
  }
  return dimension;
}

PartialShape decode_shape(Message message) {
  std::vector<Dimension> dimensions;
  while (message.next(1, Encoding::length_delimited)) {
    dimensions.push_back(decode_dimension(message.get_message()));
  }
  return dimensions;
}

void decode_type(Message type, Declaration& declaration) {
  if (!type.next(1, Encoding::length_delimited)) return;
  for (Message tensor_type = type.get_message(); tensor_type.next();) {
    switch (tensor_type.tag_and_type()) {
      case varint(1): declaration.data_type = tensor_type.get_int64(); break;
      case delimited(2): declaration.shape = decode_shape(tensor_type.get_message()); break;
      default: tensor_type.skip();
    }
  }
}

Declaration decode_declaration(Message message) {
  Declaration declaration;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case delimited(1): declaration.name = message.get_string(); break;
      case delimited(2): decode_type(message.get_message(), declaration); break;
      default: message.skip();
    }
  }
  return declaration;
}

// For a port whose type will be inferred, so that what the file says cannot be an error.
Port unchecked_port(const Declaration& declared) {
  const auto type = find_element_type(declared.data_type.value_or(0));
  return {declared.name, type.value_or(element::f32), declared.shape};
}

Port checked_port(const Declaration& declared) {
  return concerning(fmt::format("input '{}'", declared.name), [&] {
    if (!declared.data_type) fail("only tensors are supported, and it is not declared as one");
    return Port(declared.name, element_type(*declared.data_type), declared.shape);
  });
}

std::pair<std::string, int64_t> decode_opset(Message message) {
  std::string domain;
  int64_t version = 0;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case delimited(1): domain = message.get_string(); break;
      case varint(2): version = message.get_int64(); break;
      default: message.skip();
    }
  }
  return {is_standard(domain) ? kStandardDomain : domain, version};
}

// What an attribute of this AttributeType holds when the writer left out a zero or an empty list.
std::optional<Attribute> default_attribute(int64_t type) {
  switch (type) {
    case 1: return 0.0F;
    case 2: return int64_t{0};
    case 3: return std::string();
    case 6: return std::vector<float>();
    case 7: return std::vector<int64_t>();
    case 8: return std::vector<std::string>();
    default: return std::nullopt;
  }
}

template <class T>
std::vector<T>& list_in(std::optional<Attribute>& value) {
  if (!value || !std::holds_alternative<std::vector<T>>(*value)) value = std::vector<T>();
  return std::get<std::vector<T>>(*value);
}

class GraphDecoder {
 public:
  GraphDecoder(TensorDecoder& tensors, int nesting) : tensors_(tensors), nesting_(nesting) {
    require(nesting <= kMaxNesting, "its graphs are nested more than {} deep", kMaxNesting);
  }

  void decode(Message message, ModelBuilder& graph) const {
    std::vector<Declaration> inputs;
    while (message.next()) {
      switch (message.tag_and_type()) {
        case delimited(1): graph.nodes.push_back(decode_node(message.get_message())); break;
        case delimited(2): graph.metadata.name = message.get_string(); break;
        case delimited(5): decode_weight(message.get_message(), graph); break;
        case delimited(11): inputs.push_back(decode_declaration(message.get_message())); break;
        case delimited(12):
          graph.outputs.push_back(unchecked_port(decode_declaration(message.get_message())));
          break;
        case delimited(15): fail("sparse initializers are not supported");
        default: message.skip();
      }
    }
    for (const Declaration& input : inputs) {
      if (graph.weights.contains(input.name)) continue;
      // A subgraph's inputs get their types from the node that holds it.
      graph.inputs.push_back(nesting_ == 0 ? checked_port(input) : unchecked_port(input));
    }
  }

 private:
  void decode_weight(Message message, ModelBuilder& graph) const {
    const auto [name, tensor] = tensors_.decode(message);
    require(graph.weights.emplace(name, tensor).second, "the value '{}' is defined twice", name);
  }

  OnnxNode decode_node(Message message) const {
    OnnxNode node;
    while (message.next()) {
      switch (message.tag_and_type()) {
        case delimited(1): node.inputs.push_back(message.get_string()); break;
        case delimited(2): node.outputs.push_back(message.get_string()); break;
        case delimited(3): node.name = message.get_string(); break;
        case delimited(4): node.op_type = message.get_string(); break;
        case delimited(5): decode_attribute(message.get_message(), node); break;
        case delimited(7): node.domain = message.get_string(); break;
        default: message.skip();
      }
    }
    return node;
  }

  void decode_attribute(Message message, OnnxNode& node) const {
    std::string name;
    int64_t type = 0;
    std::optional<Attribute> value;
    while (message.next()) {
      switch (message.tag_and_type()) {
        case delimited(1): name = message.get_string(); break;
        case fixed32(2): value = message.get_float(); break;
        case varint(3): value = message.get_int64(); break;
        case delimited(4): value = message.get_string(); break;
        case delimited(5): value = tensors_.decode(message.get_message()).tensor; break;
        case delimited(6): value = decode_subgraph(message.get_message()); break;
        case fixed32(7):
        case delimited(7): append(message, list_in<float>(value)); break;
        case varint(8):
        case delimited(8): append(message, list_in<int64_t>(value)); break;
        case delimited(9): list_in<std::string>(value).push_back(message.get_string()); break;
        case varint(20): type = message.get_int64(); break;
        default: message.skip();
      }
    }
    if (!value) value = default_attribute(type);
    // An empty handle stands for the kinds that no lowering takes: types, sparse tensors and lists
    // of tensors or graphs. The node is refused if it is ever lowered.
    node.attributes.insert_or_assign(std::move(name), std::move(value).value_or(Tensor()));
  }

  std::shared_ptr<const ModelBuilder> decode_subgraph(Message message) const {
    auto graph = std::make_shared<ModelBuilder>();
    GraphDecoder(tensors_, nesting_ + 1).decode(message, *graph);
    return graph;
  }

  TensorDecoder& tensors_;
  int nesting_;
};

}  // namespace

ModelBuilder decode_model(Message message, TensorDecoder& tensors) {
  ModelBuilder model{.metadata = {}};
  Metadata& metadata = model.metadata;
  std::string producer_version;
  std::optional<Message> graph;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case delimited(2): metadata.producer = message.get_string(); break;
      case delimited(3): producer_version = message.get_string(); break;
      case varint(5): metadata.version = message.get_int64(); break;
      case delimited(6): metadata.description = message.get_string(); break;
      case delimited(7): graph = message.get_message(); break;
      case delimited(8): metadata.opsets.insert(decode_opset(message.get_message())); break;
      case delimited(14): metadata.properties.insert(decode_entry(message.get_message())); break;
      default: message.skip();
    }
  }
  if (!producer_version.empty()) metadata.producer += " " + producer_version;
  // A file that is cut between two fields is still a valid message.
  if (!graph) fail("it has no graph, so it is truncated or not an ONNX model");
  require(!metadata.opsets.empty(), "it names no opset, so it is truncated or not an ONNX model");
  GraphDecoder(tensors, 0).decode(*graph, model);
  return model;
}

}  // namespace ferrule::onnx
