#include "formats/onnx/model_decoder.hpp"

#include <optional>

#include "base/error.hpp"
#include "base/limits.hpp"
#include "formats/onnx/declarations.hpp"
#include "formats/onnx/functions.hpp"
#include "formats/onnx/sparse_tensor.hpp"

// The field numbers are those of onnx.proto.
namespace ferrule::onnx {
namespace {

using namespace wire;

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

size_t count_fields(Message message, uint32_t field) {
  size_t count = 0;
  for (; message.next(field); message.skip()) ++count;
  return count;
}

/// What the graphs of one model share while they are decoded.
struct ModelParts {
  TensorDecoder& tensors;
  Functions functions;
  int64_t calls = 0;
  int64_t nodes = 0;

  /// Before they are decoded: functions that call each other twice over could expand without end.
  void admit_nodes(size_t count) {
    nodes += static_cast<int64_t>(count);
    require(nodes <= kMaxNodes, "it is past the limit of {} nodes, with its functions expanded",
            kMaxNodes);
  }
};

/// It puts the nodes of a function in the place of each call.
class GraphDecoder {
 public:
  /// `call` is the one that the graph is part of, if any.
  GraphDecoder(ModelParts& model, int nesting, const FunctionCall* call)
      : model_(model), nesting_(nesting), call_(call) {
    require(nesting <= kMaxNesting, "its graphs or functions are nested more than {} deep",
            kMaxNesting);
  }

  void decode(Message message, ModelBuilder& graph) const {
    const size_t count = count_fields(message, 1);
    model_.admit_nodes(count);
    graph.nodes.reserve(count);
    std::vector<Declaration> inputs;
    while (message.next()) {
      switch (message.tag_and_type()) {
        case delimited(1): decode_node(message.get_message(), graph.nodes); break;
        case delimited(2): graph.metadata.name = message.get_string(); break;
        case delimited(5): add_weight(model_.tensors.decode(message.get_message()), graph); break;
        case delimited(11): inputs.push_back(declare(message.get_message())); break;
        case delimited(12):
          graph.outputs.push_back(declare(message.get_message()).unchecked_port());
          break;
        case delimited(15):
          add_weight(decode_sparse(message.get_message(), model_.tensors), graph);
          break;
        default: message.skip();
      }
    }
    for (const Declaration& input : inputs) {
      if (graph.weights.contains(input.name)) continue;
      // A subgraph's inputs get their types from the node that holds it.
      graph.inputs.push_back(nesting_ == 0 ? input.checked_port() : input.unchecked_port());
    }
  }

 private:
  std::string value_name(std::string name) const {
    return call_ == nullptr ? std::move(name) : call_->value_name(name);
  }

  Declaration declare(Message message) const {
    Declaration declaration(message);
    declaration.name = value_name(declaration.name);
    return declaration;
  }

  void add_weight(const NamedTensor& weight, ModelBuilder& graph) const {
    require(graph.weights.emplace(value_name(weight.name), weight.tensor).second,
            "the value '{}' is defined twice", weight.name);
  }

  void decode_node(Message message, std::vector<OnnxNode>& nodes) const {
    OnnxNode node;
    node.inputs.reserve(count_fields(message, 1));
    std::string overload;
    while (message.next()) {
      switch (message.tag_and_type()) {
        case delimited(1): node.inputs.push_back(value_name(message.get_string())); break;
        case delimited(2): node.outputs.push_back(value_name(message.get_string())); break;
        case delimited(3): node.name = message.get_string(); break;
        case delimited(4): node.op_type = message.get_string(); break;
        case delimited(5): decode_attribute(message.get_message(), node); break;
        case delimited(7): node.domain = message.get_string(); break;
        case delimited(8): overload = message.get_string(); break;
        default: message.skip();
      }
    }
    if (call_ != nullptr) node.name = call_->node_name(node);
    if (model_.functions.empty()) return nodes.push_back(std::move(node));
    const auto function = model_.functions.find({node.domain, node.op_type, overload});
    if (function == model_.functions.end()) return nodes.push_back(std::move(node));
    inline_call(function->second, std::move(node), nodes);
  }

  void inline_call(const Function& function, OnnxNode caller, std::vector<OnnxNode>& nodes) const {
    model_.admit_nodes(function.nodes.size());
    OnnxNode defaults;
    for (const Message attribute : function.default_attributes) {
      GraphDecoder(model_, nesting_ + 1, nullptr).decode_attribute(attribute, defaults);
    }
    caller.attributes.merge(defaults.attributes);
    std::string prefix = fmt::format("{}#{}/", caller.op_type, model_.calls++);
    const FunctionCall call(function, std::move(caller), std::move(prefix));
    const GraphDecoder body(model_, nesting_ + 1, &call);
    for (const Message node : function.nodes) body.decode_node(node, nodes);
    nodes.insert(nodes.end(), call.copies().begin(), call.copies().end());
  }

  void decode_attribute(Message message, OnnxNode& node) const {
    std::string name, reference;
    int64_t type = 0;
    std::optional<Attribute> value;
    while (message.next()) {
      switch (message.tag_and_type()) {
        case delimited(1): name = message.get_string(); break;
        case fixed32(2): value = message.get_float(); break;
        case varint(3): value = message.get_int64(); break;
        case delimited(4): value = message.get_string(); break;
        case delimited(5): value = model_.tensors.decode(message.get_message()).tensor; break;
        case delimited(6): value = decode_subgraph(message.get_message()); break;
        case fixed32(7):
        case delimited(7): append(message, list_in<float>(value)); break;
        case varint(8):
        case delimited(8): append(message, list_in<int64_t>(value)); break;
        case delimited(9): list_in<std::string>(value).push_back(message.get_string()); break;
        case varint(20): type = message.get_int64(); break;
        case delimited(21): reference = message.get_string(); break;
        case delimited(22):
          value = decode_sparse(message.get_message(), model_.tensors).tensor;
          break;
        default: message.skip();
      }
    }
    if (!reference.empty()) {
      const Attribute* given = call_ == nullptr ? nullptr : call_->attribute(reference);
      if (given == nullptr) return;
      value = *given;
    }
    if (!value) value = default_attribute(type);
    // An empty handle stands for the kinds that no lowering takes: types, and lists
    // of tensors or graphs. The node is refused if it is ever lowered.
    node.attributes.insert_or_assign(std::move(name), std::move(value).value_or(Tensor()));
  }

  std::shared_ptr<const ModelBuilder> decode_subgraph(Message message) const {
    auto graph = std::make_shared<ModelBuilder>();
    GraphDecoder(model_, nesting_ + 1, call_).decode(message, *graph);
    return graph;
  }

  ModelParts& model_;
  int nesting_;
  const FunctionCall* call_;
};

}  // namespace

ModelBuilder decode_model(Message message, TensorDecoder& tensors) {
  ModelBuilder model{.metadata = {}};
  Metadata& metadata = model.metadata;
  std::string producer_version;
  std::optional<Message> graph;
  std::vector<Message> functions;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case delimited(2): metadata.producer = message.get_string(); break;
      case delimited(3): producer_version = message.get_string(); break;
      case varint(5): metadata.version = message.get_int64(); break;
      case delimited(6): metadata.description = message.get_string(); break;
      case delimited(7): graph = message.get_message(); break;
      case delimited(8): metadata.opsets.insert(decode_opset(message.get_message())); break;
      case delimited(14): metadata.properties.insert(decode_entry(message.get_message())); break;
      case delimited(25): functions.push_back(message.get_message()); break;
      default: message.skip();
    }
  }
  if (!producer_version.empty()) metadata.producer += " " + producer_version;
  if (!metadata.properties.empty()) {  // where OpenVINO puts them
    metadata.rt_info["framework"] = AnyMap(metadata.properties.begin(), metadata.properties.end());
  }
  // A file that is cut between two fields is still a valid message.
  if (!graph) fail("it has no graph, so it is truncated or not an ONNX model");
  require(!metadata.opsets.empty(), "it names no opset, so it is truncated or not an ONNX model");
  ModelParts parts{tensors};
  for (const Message function : functions) add_function(function, parts.functions, metadata);
  GraphDecoder(parts, 0, nullptr).decode(*graph, model);
  return model;
}

}  // namespace ferrule::onnx
