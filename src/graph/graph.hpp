#pragma once

#include <deque>
#include <string>
#include <vector>

#include "ferrule/port.hpp"
#include "graph/op.hpp"

namespace ferrule {

class Graph;
struct Node;

/// One output of a node. It is a small handle, valid as long as its graph.
class Value {
 public:
  Value() = default;
  Value(const Node& node, size_t index) : node_(&node), index_(index) {}

  explicit operator bool() const { return node_ != nullptr; }
  const Node& node() const { return *node_; }
  size_t index() const { return index_; }
  /// Dense, from 0 to the graph's `value_count`.
  size_t id() const;
  Graph& graph() const;

  const ValueInfo& info() const;
  element::Type type() const { return info().type; }
  const Dims& shape() const { return info().shape; }
  int64_t rank() const { return std::ssize(shape()); }
  /// An empty handle unless the value is constant.
  const Tensor& constant() const { return info().constant; }

  /// The operator that makes this value, if it is a `T`.
  template <class T>
  const T* op() const;
  /// True if that operator is any of these.
  template <class... T>
  bool is() const;
  /// An input of the node that makes this value.
  Value input(size_t index) const;

  bool operator==(const Value&) const = default;

 private:
  const Node* node_ = nullptr;
  size_t index_ = 0;
};

using Values = std::vector<Value>;

/// The model's node that a core node comes from. It survives every rewrite.
struct Origin {
  std::string name;
  std::string type;

  /// "node 'fc1' (Gemm)", which is also how it is formatted.
  std::string describe() const;
  friend std::string to_string(const Origin& origin) { return origin.describe(); }
};

struct Node {
  Op op;
  Values inputs;
  std::vector<ValueInfo> outputs;
  std::shared_ptr<const Origin> origin;
  Graph* graph;
  size_t first_value_id;

  Value output(size_t index = 0) const { return {*this, index}; }
  /// `uses` is from `Graph::count_uses`.
  bool is_used(std::span<const int> uses) const;
};

/// The two kinds of leaf.
struct Input {
  static constexpr std::string_view name = "Input";
  size_t index;
  element::Type type;
  Dims shape;

  ValueInfo infer(Inputs /*inputs*/) const { return {type, shape}; }
  bool operator==(const Input&) const = default;
};

struct Constant {
  static constexpr std::string_view name = "Constant";
  Tensor tensor;

  ValueInfo infer(Inputs /*inputs*/) const { return ValueInfo::of(tensor); }
  /// Small constants are compared by value, and large ones by address.
  bool operator==(const Constant& other) const;
};

/// True if the same is known of both, so that all that is deduced from them is the same too.
bool are_alike(const ValueInfo& a, const ValueInfo& b);

/// Core operators in an order in which they can run. Nodes are only ever added: a pass makes a new
/// graph. Adding a node checks it, infers its outputs, and folds it if its result is constant.
class Graph {
 public:
  Graph() = default;
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  /// Each dynamic axis of the port becomes a symbol.
  Value add_input(const Port& port);
  Value add_constant(Tensor tensor);
  Value add(Op op, Values inputs);
  /// For operators with several outputs.
  Values add_node(Op op, Values inputs);
  void add_output(std::string name, Value value);
  /// The nodes added from now on come from here.
  void set_origin(std::shared_ptr<const Origin> origin) { origin_ = std::move(origin); }

  const std::deque<Node>& nodes() const { return nodes_; }
  size_t value_count() const { return value_count_; }
  const Values& inputs() const { return inputs_; }
  const Values& outputs() const { return outputs_; }
  const std::vector<Port>& input_ports() const { return input_ports_; }
  const std::vector<std::string>& output_names() const { return output_names_; }
  /// An axis that is known to equal an input's has that axis's name and bounds.
  std::vector<Port> output_ports() const;
  /// By value id, how often an output needs it: directly, or through a node that it needs.
  std::vector<int> count_uses() const;

 private:
  friend class GraphCopier;

  /// Gives it its ids.
  const Node& append(Node&& node);
  /// Returns the index of the node that it adds, or of the first of the constants that it folds to.
  size_t deduce_and_append(Op op, Values inputs);

  std::deque<Node> nodes_;
  size_t value_count_ = 0;
  Values inputs_;
  Values outputs_;
  std::vector<Port> input_ports_;
  std::vector<std::string> output_names_;
  std::shared_ptr<const Origin> origin_ = std::make_shared<const Origin>();
};

inline size_t Value::id() const { return node_->first_value_id + index_; }
inline Graph& Value::graph() const { return *node_->graph; }
inline const ValueInfo& Value::info() const { return node_->outputs[index_]; }
inline Value Value::input(size_t index) const { return node_->inputs[index]; }
template <class T>
const T* Value::op() const {
  return node_->op.as<T>();
}
template <class... T>
bool Value::is() const {
  return node_->op.is<T...>();
}

}  // namespace ferrule

template <>
struct fmt::formatter<ferrule::Origin> : ferrule::TextFormatter<ferrule::Origin> {};
