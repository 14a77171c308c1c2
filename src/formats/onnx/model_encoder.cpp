#include "formats/onnx/model_encoder.hpp"

#include <protozero/pbf_writer.hpp>

#include "base/error.hpp"
#include "formats/onnx/element_types.hpp"
#include "formats/onnx/topology.hpp"

// The field numbers are those of onnx.proto. Each message is made apart and then added, since
// protozero's nested writers drop an empty one, and an empty shape is a scalar's.
namespace ferrule::onnx {
namespace {

using FieldWriter = protozero::pbf_writer;

std::string encode_message(const std::function<void(FieldWriter&)>& add_fields) {
  std::string message;
  FieldWriter writer(message);
  add_fields(writer);
  require(message.size() <= UINT32_MAX, "its nodes and strings take more than 4 GB");
  return message;
}

std::string encode_wrapper(uint32_t field, const std::string& message) {
  return encode_message([&](FieldWriter& writer) { writer.add_message(field, message); });
}

void add_entries(FieldWriter& writer, uint32_t field, const ExternalData& entries) {
  for (const auto& entry : entries) {
    writer.add_message(field, encode_message([&](FieldWriter& pair) {
                         pair.add_string(1, entry.first);
                         pair.add_string(2, entry.second);
                       }));
  }
}

void add_strings(FieldWriter& writer, uint32_t field, const std::vector<std::string>& strings) {
  for (const std::string& string : strings) writer.add_string(field, string);
}

std::string encode_dimension(const Dimension& dimension) {
  return encode_message([&](FieldWriter& writer) {
    if (dimension.is_static()) return writer.add_int64(1, dimension.get_length());
    writer.add_string(2, dimension.get_name());
  });
}

std::string encode_port(const Port& port) {
  const std::string shape = encode_message([&](FieldWriter& writer) {
    for (const Dimension& dimension : port.get_partial_shape())
      writer.add_message(1, encode_dimension(dimension));
  });
  std::string type = encode_wrapper(1, encode_message([&](FieldWriter& writer) {
                                      writer.add_int64(1, code_of_type(port.get_element_type()));
                                      if (port.get_partial_shape().has_rank())
                                        writer.add_message(2, shape);
                                    }));
  if (port.get_form().is_sequence) type = encode_wrapper(4, encode_wrapper(1, type));
  if (port.get_form().is_optional) type = encode_wrapper(9, encode_wrapper(1, type));
  return encode_message([&](FieldWriter& writer) {
    writer.add_string(1, port.get_any_name());
    writer.add_message(2, type);
  });
}

class GraphEncoder {
 public:
  explicit GraphEncoder(const PlaceTensor& place) : place_(place) {}

  std::string encode(const ModelBuilder& graph) const {
    return encode_message([&](FieldWriter& writer) {
      for (const OnnxNode& node : graph.nodes) writer.add_message(1, encode(node));
      writer.add_string(2, graph.metadata.name);
      for (const auto& [name, weight] : graph.weights) writer.add_message(5, encode(weight, name));
      for (const Port& input : graph.inputs) writer.add_message(11, encode_port(input));
      for (const Port& output : graph.outputs) writer.add_message(12, encode_port(output));
    });
  }

 private:
  std::string encode(const Tensor& tensor, const std::string& name) const {
    require(!tensor.is_sequence(), "the constant '{}' is a sequence, which ONNX cannot hold", name);
    return encode_message([&](FieldWriter& writer) {
      writer.add_packed_int64(1, tensor.get_shape().begin(), tensor.get_shape().end());
      writer.add_int64(2, code_of_type(tensor.get_element_type()));
      writer.add_string(8, name);
      if (tensor.get_element_type() == element::string)
        return add_strings(writer, 6, tensor.get_strings());
      add_entries(writer, 13, place_(tensor));
      writer.add_int64(14, 1);
    });
  }

  std::string encode(const OnnxNode& node) const {
    return encode_message([&](FieldWriter& writer) {
      add_strings(writer, 1, node.inputs);
      add_strings(writer, 2, node.outputs);
      writer.add_string(3, node.name);
      writer.add_string(4, node.op_type);
      for (const auto& attribute : node.attributes) {
        writer.add_message(5, encode_message([&](FieldWriter& fields) {
                             fields.add_string(1, attribute.first);
                             fields.add_int64(20, add_value(fields, attribute.second));
                           }));
      }
      if (!node.domain.empty()) writer.add_string(7, node.domain);
    });
  }

  // Returns its AttributeType. An empty handle has none.
  int64_t add_value(FieldWriter& writer, const Attribute& attribute) const {
    const auto add = [&]<class T>(const T& value) -> int64_t {
      if constexpr (std::same_as<T, float>) {
        writer.add_float(2, value);
        return 1;
      } else if constexpr (std::same_as<T, int64_t>) {
        writer.add_int64(3, value);
        return 2;
      } else if constexpr (std::same_as<T, std::string>) {
        writer.add_string(4, value);
        return 3;
      } else if constexpr (std::same_as<T, Tensor>) {
        if (value) writer.add_message(5, encode(value, ""));
        return value ? 4 : 0;
      } else if constexpr (std::same_as<T, Subgraph>) {
        if (value) writer.add_message(6, encode(*value));
        return value ? 5 : 0;
      } else if constexpr (std::same_as<T, std::vector<float>>) {
        writer.add_packed_float(7, value.begin(), value.end());
        return 6;
      } else if constexpr (std::same_as<T, std::vector<int64_t>>) {
        writer.add_packed_int64(8, value.begin(), value.end());
        return 7;
      } else {
        add_strings(writer, 9, value);
        return 8;
      }
    };
    return std::visit(add, attribute);
  }

  const PlaceTensor& place_;
};

}  // namespace

std::string encode_model(const ModelBuilder& model, const PlaceTensor& place) {
  const Metadata& metadata = model.metadata;
  require(!metadata.opsets.empty(), "it names no opset");
  return encode_message([&](FieldWriter& writer) {
    writer.add_string(2, metadata.producer);
    writer.add_int64(5, metadata.version);
    writer.add_string(6, metadata.description);
    writer.add_message(7, GraphEncoder(place).encode(model));
    for (const auto& opset : metadata.opsets) {
      writer.add_message(8, encode_message([&](FieldWriter& fields) {
                           fields.add_string(1, opset.first);
                           fields.add_int64(2, opset.second);
                         }));
    }
    add_entries(writer, 14, metadata.properties);
  });
}

}  // namespace ferrule::onnx
