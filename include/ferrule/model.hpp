#pragma once

#include <concepts>
#include <cstddef>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "ferrule/any.hpp"
#include "ferrule/export.hpp"
#include "ferrule/port.hpp"

namespace ferrule {

class ModelSource;
struct GivenSection;
struct ModelBuilder;

/// What a model says of itself.
struct Metadata {
  std::string name;
  std::string description;
  std::string producer;
  int64_t version = 0;
  /// Operator set versions by domain; the standard domain is "ai.onnx".
  std::map<std::string, int64_t> opsets;
  /// The file's free-form key and value pairs.
  std::map<std::string, std::string> properties;
  /// What OpenVINO keeps under this name: values, and maps of them to any depth.
  AnyMap rt_info;
};

/// What a user has noted of a model's nodes, by their names.
using NodeNotes = std::map<std::string, AnyMap>;

/// One node, as the model's author wrote it.
struct Operation {
  std::string name;
  /// Such as "Conv", or "com.microsoft.Attention" outside the standard domain.
  std::string type;
  bool supported = false;
  /// The names of the values that it reads, in its subgraphs too, and of those that it makes.
  std::vector<std::string> inputs = {};
  std::vector<std::string> outputs = {};
  /// Its model's.
  std::shared_ptr<NodeNotes> notes = {};

  const std::string& get_friendly_name() const { return name; }
  const std::string& get_type_name() const { return type; }
  /// The model keeps what is written here. Under "affinity" goes the name of the device on which
  /// HETERO is to run the node.
  AnyMap& get_rt_info() const { return (*notes)[name]; }
};

/// A model that has been read but not compiled. It is independent of its file and of any device.
class FERRULE_API Model {
 public:
  explicit Model(std::shared_ptr<const ModelSource> source);

  const std::vector<Port>& inputs() const { return inputs_; }
  /// Types and shapes are inferred from the inputs'. A model that cannot be compiled has those that
  /// its file declares.
  const std::vector<Port>& outputs() const { return outputs_; }
  /// The only input or output; throws if there are several.
  const Port& input() const;
  const Port& output() const;
  const Port& input(size_t index) const;
  const Port& output(size_t index) const;
  const Port& input(std::string_view name) const;
  const Port& output(std::string_view name) const;
  bool is_dynamic() const;

  const Metadata& get_metadata() const;
  const std::string& get_friendly_name() const { return get_metadata().name; }
  void set_friendly_name(const std::string& name);
  /// A path is the keys of nested maps, from the outermost.
  const AnyMap& get_rt_info() const { return get_metadata().rt_info; }
  Any get_rt_info(const std::vector<std::string>& path) const;
  bool has_rt_info(const std::vector<std::string>& path) const;
  template <class T>
  T get_rt_info(const auto&... path) const {
    return get_rt_info(std::vector<std::string>{path...}).template as<T>();
  }
  void set_rt_info(const Any& value, const std::vector<std::string>& path);

  std::vector<Operation> get_ops() const;
  /// Those that the outputs need, each after those that it reads from.
  std::vector<Operation> get_ordered_ops() const;
  size_t get_weight_bytes() const;

  /// The copy shares the weights, which never change.
  std::shared_ptr<Model> clone() const { return std::make_shared<Model>(*this); }
  /// What would build the model as it is now, with its present inputs and outputs.
  ModelBuilder get_definition() const;
  /// Becomes that model. Nodes whose names remain keep their notes.
  void set_definition(ModelBuilder definition);

  /// Gives inputs new shapes. If the model cannot take them, it throws and nothing changes.
  void reshape(const std::map<std::string, PartialShape>& shapes);
  /// The same by position or by port.
  template <class Key>
    requires std::same_as<Key, size_t> || std::same_as<Key, Port>
  void reshape(const std::map<Key, PartialShape>& shapes) {
    std::map<std::string, PartialShape> by_name;
    for (const auto& [key, shape] : shapes) by_name[name_of_input(key)] = shape;
    reshape(by_name);
  }
  /// The same for a model with one input.
  void reshape(const PartialShape& shape);
  void reshape(std::initializer_list<Dimension> shape) { reshape(PartialShape(shape)); }
  /// Makes these values, which may be any in the model, its outputs. What they do not need is not
  /// computed. The inputs stay as they are.
  void select_outputs(const std::vector<std::string>& names);
  /// Adds values to the outputs, unless they are there already, and returns their ports.
  std::vector<Port> add_outputs(const std::vector<std::string>& names);
  Port add_output(const std::string& name) { return add_outputs({name}).front(); }
  /// Gives an input or an output other names. It keeps its `get_any_name` if that is among them.
  void set_names(const Port& port, const std::vector<std::string>& names);
  /// Says what the axes of an input or an output mean.
  void set_layout(const Port& port, const Layout& layout);
  /// Makes a weight the last input, with the weight's type and shape. An ONNX initializer is a
  /// weight until then, even if the file lists it among the inputs.
  void expose_weight(const std::string& name);

  /// The "affinity" of every node at once, by node name, as `query_model` gives it. Nodes that are
  /// left out lose theirs. Throws if the model has no such node.
  void set_affinities(const std::map<std::string, std::string>& affinities);
  std::map<std::string, std::string> get_affinities() const;

 private:
  friend class Core;
  friend struct ModelInternals;

  /// With ports that need no inferring.
  Model(std::shared_ptr<const ModelSource> source, std::vector<Port> inputs,
        std::vector<Port> outputs)
      : source_(std::move(source)), inputs_(std::move(inputs)), outputs_(std::move(outputs)) {}

  const std::string& name_of_input(size_t index) const { return input(index).get_any_name(); }
  static const std::string& name_of_input(const Port& port) { return port.get_any_name(); }

  /// Shared with the model's operations, but not with its copies.
  struct Notes {
    std::shared_ptr<NodeNotes> by_node = std::make_shared<NodeNotes>();

    Notes() = default;
    Notes(const Notes& other) { *by_node = *other.by_node; }
    Notes& operator=(const Notes& other) {  // NOLINT(bugprone-unhandled-self-assignment)
      *by_node = *other.by_node;
      return *this;
    }
  };

  std::shared_ptr<const ModelSource> source_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  Notes notes_;
  /// Null unless it was read from an export.
  std::shared_ptr<const std::vector<GivenSection>> exported_settings_;
};

/// The length of the axis that the inputs' layouts call N. Throws if none does, or they disagree.
FERRULE_API Dimension get_batch(const std::shared_ptr<const Model>& model);
/// Reshapes every input that has such an axis.
FERRULE_API void set_batch(const std::shared_ptr<Model>& model, const Dimension& batch);

}  // namespace ferrule
