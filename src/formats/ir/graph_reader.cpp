#include "formats/ir/graph_reader.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "base/limits.hpp"
#include "base/text.hpp"
#include "formats/ir/layer_ports.hpp"
#include "formats/ir/port_map.hpp"
#include "formats/onnx/openvino/layers.hpp"

namespace ferrule::ir {
namespace {

using onnx::openvino::find_type_named;
using onnx::openvino::type_named;
using Names = std::vector<std::string>;

/// What all the graphs of a model share.
struct Reading {
  int64_t ir_version;
  Constants& constants;
  /// No two values have one name, even in different graphs, since a branch reads those around it.
  /// Each has the number of others that have been made from it.
  std::unordered_map<std::string, int64_t> taken_names = {{"", 0}};
  int64_t layer_count = 0;

  std::string unique_name(const std::string& wanted) {
    std::string name = wanted;
    while (!taken_names.emplace(name, 0).second)
      name = fmt::format("{}_{}", wanted, ++taken_names[wanted]);
    return name;
  }
};

std::string describe(Element layer) {
  return fmt::format("layer '{}' ({})", text_of(layer, "name"), text_of(layer, "type"));
}

bool has_type(Element layer, std::string_view type) { return text_of(layer, "type") == type; }

/// Reads the model's own graph, or a body.
class GraphReader {
 public:
  GraphReader(Element root, Reading& reading, int depth)
      : root_(root), reading_(reading), depth_(depth) {
    require(depth < kMaxNesting, "its bodies are nested more than {} deep", kMaxNesting);
    for_each_layer(&GraphReader::list_outputs);
    for (const Element edge : root.child("edges").children("edge")) {
      const Address from{integer_of(edge, "from-layer"), integer_of(edge, "from-port")};
      const auto source = tensors_.find(from);
      require(source != tensors_.end(),
              "an edge comes from port {} of layer {}, which is not there", from.second,
              from.first);
      source->second.is_read = true;
      const Address to{integer_of(edge, "to-layer"), integer_of(edge, "to-port")};
      require(sources_.emplace(to, &source->second).first->second == &source->second,
              "two edges lead to port {} of layer {}", to.second, to.first);
    }
  }

  /// `arguments` are the outer values that a branch's parameters stand for, by their layers' ids.
  ModelBuilder read(const std::map<int64_t, std::string>& arguments = {}) && {
    for (auto& [address, tensor] : tensors_) {
      if (arguments.contains(address.first)) tensor.value = arguments.at(address.first);
    }
    // The names that users know come first, so that none is given away.
    if (depth_ == 0) for_each_layer(&GraphReader::name_port);
    for_each_layer(&GraphReader::name_outputs);
    for_each_layer(&GraphReader::read_layer);
    std::set<std::string_view> outer;
    for (const auto& [id, name] : arguments) outer.insert(name);
    erase_if(graph_.inputs,
             [&](const Port& input) { return outer.contains(input.get_any_name()); });
    return std::move(graph_);
  }

 private:
  /// The ids of a layer and of its port.
  using Address = std::pair<int64_t, int64_t>;
  /// What comes out of a port.
  struct Made {
    Element layer;
    Element port;
    /// Among the layer's outputs, if it has several.
    std::optional<size_t> position;
    bool is_read = false;
    /// The name that it has in the graph.
    std::string value = {};
  };

  pugi::xml_object_range<pugi::xml_named_node_iterator> layers() const {
    return root_.child("layers").children("layer");
  }
  static Address address_of(Element layer, Element port) {
    return {integer_of(layer, "id"), integer_of(port, "id")};
  }

  void for_each_layer(void (GraphReader::*visit)(Element)) {
    for (const Element layer : layers()) {
      try {
        (this->*visit)(layer);
      } catch (const Error& error) {
        fail("{}: {}", describe(layer), error.what());
      }
    }
  }

  void list_outputs(Element layer) {
    require(++reading_.layer_count <= kMaxNodes, "the model is past the limit of {} layers",
            kMaxNodes);
    require(layer_ids_.insert(integer_of(layer, "id")).second, "it has the id of another");
    size_t position = 0;
    for (const Element port : layer.child("output").children("port")) {
      Made tensor{layer, port, position++};
      if (position == 1 && port.next_sibling("port").empty()) tensor.position.reset();
      require(tensors_.emplace(address_of(layer, port), tensor).second, "two ports have the id {}",
              text_of(port, "id"));
    }
  }

  Made& source_of(Element layer, Element port) {
    const auto found = sources_.find(address_of(layer, port));
    require(found != sources_.end(), "no edge leads to its port {}", text_of(port, "id"));
    return *found->second;
  }
  /// Of a Parameter or a Const, what it makes; and of a Result, what it reads.
  Made& only_tensor(Element layer) {
    const bool is_result = has_type(layer, "Result");
    const Element port = layer.child(is_result ? "input" : "output").child("port");
    require(!port.empty(), "it has no port");
    return is_result ? source_of(layer, port) : tensors_.at(address_of(layer, port));
  }

  /// What version 10 calls a tensor.
  static std::string name_after_layer(const Made& tensor) {
    const std::string_view name = text_of(tensor.layer, "name");
    return tensor.position ? fmt::format("{}.{}", name, *tensor.position) : std::string(name);
  }

  /// Of a Parameter or a Result, sorted. The first is what OpenVINO gives as its `any_name`.
  Names names_of_port(Element layer) {
    const Made& tensor = only_tensor(layer);
    Names given = split_names(text_of(layer, "output_names"));
    if (given.empty()) given = split_names(text_of(tensor.port, "names"));
    if (given.empty() || reading_.ir_version == 10) given.push_back(name_after_layer(tensor));
    const std::set<std::string> sorted(given.begin(), given.end());
    return {sorted.begin(), sorted.end()};
  }

  /// In version 10, OpenVINO takes f32 for an input of f16, and gives only f32 and i32.
  std::optional<element::Type> converted_type(Element layer) {
    if (reading_.ir_version != 10 || depth_ > 0) return std::nullopt;
    using enum element::Type;
    const element::Type own = type_of_port(only_tensor(layer).port);
    if (has_type(layer, "Parameter")) return own == f16 ? std::optional(f32) : std::nullopt;
    if (own == f32 || own == i32) return std::nullopt;
    return own == i64 || own == u64 || own == u32 ? i32 : f32;
  }

  void name_port(Element layer) {
    if (!has_type(layer, "Parameter") && !has_type(layer, "Result")) return;
    std::string& value = only_tensor(layer).value;
    const std::string wanted = names_of_port(layer).front();
    const std::string& name = port_names_[layer] =
        wanted == value ? value : reading_.unique_name(wanted);
    const bool renames_input =
        has_type(layer, "Result") && has_type(only_tensor(layer).layer, "Parameter");
    if (value.empty() && !renames_input && !converted_type(layer)) value = name;
  }

  // An output after the first that nothing reads is left out.
  void name_outputs(Element layer) {
    bool is_first = true;
    for (const Element port : layer.child("output").children("port")) {
      Made& tensor = tensors_.at(address_of(layer, port));
      if (!(std::exchange(is_first, false) || tensor.is_read) || !tensor.value.empty()) continue;
      const Names names = split_names(text_of(port, "names"));
      tensor.value =
          reading_.unique_name(names.empty() ? name_after_layer(tensor) : std::ranges::min(names));
    }
  }

  void read_layer(Element layer) {
    if (has_type(layer, "Parameter")) return read_parameter(layer);
    if (has_type(layer, "Result")) return read_result(layer);
    if (has_type(layer, "Const") || has_type(layer, "Constant")) return read_constant(layer);
    OnnxNode node = node_for(layer);
    if (has_type(layer, "If")) read_branches(layer, node);
    if (has_type(layer, "ReadValue")) declare_variable(layer, node);
    if (const Element body = layer.child("body"); !body.empty()) {
      add_loop_attributes(layer, node);
      node.attributes["body"] =
          std::make_shared<const ModelBuilder>(GraphReader(body, reading_, depth_ + 1).read());
    }
    graph_.nodes.push_back(std::move(node));
  }

  OnnxNode node_for(Element layer) {
    OnnxNode node{.op_type = std::string(text_of(layer, "type")),
                  .name = std::string(text_of(layer, "name")),
                  .domain = std::string(text_of(layer, "version"))};
    require(!node.domain.empty(), "it has no version");
    for (const Element port : layer.child("input").children("port"))
      node.inputs.push_back(source_of(layer, port).value);
    for (const Element port : layer.child("output").children("port"))
      node.outputs.push_back(tensors_.at(address_of(layer, port)).value);
    for (const pugi::xml_attribute attribute : layer.child("data").attributes()) {
      node.attributes.emplace(attribute.name(), attribute.value());
    }
    require(to_upper(text_of(layer.child("data"), "auto_broadcast")) != "PDPD",
            "auto_broadcast 'pdpd' is not supported");
    return node;
  }

  PortLabels labels_for(Element layer, const std::string& name) {
    if (depth_ > 0) return {};
    Names aliases = names_of_port(layer);
    erase(aliases, name);
    return {aliases, layout_of_port(only_tensor(layer).port), std::string(text_of(layer, "name"))};
  }

  // What a body is given decides its types.
  void read_parameter(Element layer) {
    const Element data = layer.child("data");
    const Made& tensor = only_tensor(layer);
    const element::Type type =
        depth_ > 0 ? type_of_port(tensor.port) : type_named(text_of(data, "element_type"));
    const PartialShape shape = data.attribute("shape").empty()
                                   ? shape_of_port(tensor.port)
                                   : PartialShape(std::string(text_of(data, "shape")));
    const std::string& name = depth_ > 0 ? tensor.value : port_names_.at(layer);
    if (name != tensor.value) add_port_node(layer, type).inputs = {name};
    graph_.inputs.emplace_back(name, converted_type(layer).value_or(type), shape, PortForm(),
                               labels_for(layer, name));
  }

  void read_result(Element layer) {
    const Made& tensor = only_tensor(layer);
    const std::string& name = depth_ > 0 ? tensor.value : port_names_.at(layer);
    const std::optional<element::Type> converted = converted_type(layer);
    if (name != tensor.value) add_port_node(layer, converted).outputs = {name};
    graph_.outputs.emplace_back(name, converted.value_or(type_of_port(tensor.port)),
                                shape_of_port(tensor.port), PortForm(), labels_for(layer, name));
  }

  /// For a Parameter or a Result that has another name or type than its tensor.
  OnnxNode& add_port_node(Element layer, std::optional<element::Type> to) {
    OnnxNode& node = graph_.nodes.emplace_back(node_for(layer));
    if (to) node.attributes["destination_type"] = std::string(to_string(*to));
    return node;
  }

  void read_constant(Element layer) {
    const Element data = layer.child("data");
    const Made& tensor = only_tensor(layer);
    // The oldest files give the type and the shape only in the port.
    const bool is_described = !data.attribute("element_type").empty();
    const element::Type type = type_named(is_described ? text_of(data, "element_type")
                                                       : text_of(tensor.port, "precision"));
    const PartialShape shape = is_described ? PartialShape(std::string(text_of(data, "shape")))
                                            : shape_of_port(tensor.port);
    graph_.weights[tensor.value] = reading_.constants.read(
        type, shape.to_shape(), integer_of(data, "offset"), integer_of(data, "size"));
  }

  // It means what ONNX's If does, whose branches take no inputs, but read the values around them.
  void read_branches(Element layer, OnnxNode& node) {
    for (const std::string side : {"then", "else"}) {
      const Element port_map = layer.child((side + "_port_map").c_str()),
                    body = layer.child((side + "_body").c_str());
      std::map<int64_t, std::string> arguments;
      for (const Element entry : port_map.children("input")) {
        const auto input = static_cast<size_t>(integer_of(entry, "external_port_id"));
        require(input < node.inputs.size(), "it has no input {}", input);
        arguments[integer_of(entry, "internal_layer_id")] = node.inputs[input];
      }
      ModelBuilder branch = GraphReader(body, reading_, depth_ + 1).read(arguments);
      const std::vector<Port> results = std::exchange(branch.outputs, {});
      const BodyLayers result_layers(body, "Result");
      for (const Element entry : mapped_outputs(port_map)) {
        branch.outputs.push_back(
            results[result_layers.position_of(integer_of(entry, "internal_layer_id"))]);
      }
      node.attributes[side + "_branch"] = std::make_shared<const ModelBuilder>(std::move(branch));
    }
    node.inputs.resize(1);
    node.domain.clear();
  }

  // What the layer leaves open of its variable, its port tells.
  void declare_variable(Element layer, OnnxNode& node) {
    require(depth_ == 0, "a variable in a body is not supported");
    const Element data = layer.child("data"), port = only_tensor(layer).port;
    if (!find_type_named(text_of(data, "variable_type"))) {
      node.attributes["variable_type"] = std::string(text_of(port, "precision"));
    }
    if (data.attribute("variable_shape").empty() ||
        (text_of(data, "variable_shape") == "..." && !port.child("dim").empty())) {
      node.attributes["variable_shape"] = std::string(trim(shape_of_port(port).to_string(), "[]"));
    }
  }

  Element root_;
  Reading& reading_;
  int depth_;
  std::set<int64_t> layer_ids_;
  std::map<Address, Made> tensors_;
  /// By the input port that reads it.
  std::map<Address, Made*> sources_;
  /// By Parameter or Result layer.
  std::map<Element, std::string> port_names_;
  ModelBuilder graph_;
};

}  // namespace

ModelBuilder read_graph(Element net, int64_t ir_version, Constants& constants) {
  Reading reading{ir_version, constants};
  return GraphReader(net, reading, 0).read();
}

}  // namespace ferrule::ir
