#include "graph/graph.hpp"

#include <algorithm>
#include <ranges>

#include "graph/deduce.hpp"

namespace ferrule {

std::string Origin::describe() const { return fmt::format("node '{}' ({})", name, type); }

bool Node::is_used(std::span<const int> uses) const {
  return std::ranges::max(uses.subspan(first_value_id, outputs.size())) > 0;
}

bool Constant::operator==(const Constant& other) const {
  const Tensor& a = tensor;
  const Tensor& b = other.tensor;
  if (a.get_element_type() != b.get_element_type() || a.get_shape() != b.get_shape()) return false;
  if (a.get_size() > kMaxContents)
    return address_of(a) == address_of(b) && view_of(a) == view_of(b);
  return have_same_bits(a, b);
}

bool are_alike(const ValueInfo& a, const ValueInfo& b) {
  return a.type == b.type && a.shape == b.shape && a.contents == b.contents &&
         bool(a.constant) == bool(b.constant) &&
         (!a.constant || Constant{a.constant} == Constant{b.constant});
}

const Node& Graph::append(Node&& node) {
  node.graph = this;
  node.first_value_id = std::exchange(value_count_, value_count_ + node.outputs.size());
  return nodes_.emplace_back(std::move(node));
}

Value Graph::add_input(const Port& port) {
  Input input{inputs_.size(), port.get_element_type(), {}};
  for (const Dimension& dimension : port.get_partial_shape()) {
    const Dim::Symbol symbol{std::ssize(inputs_), std::ssize(input.shape)};
    input.shape.push_back(dimension.is_static() ? Dim(dimension.get_length()) : Dim(symbol));
  }
  input_ports_.push_back(port);
  return inputs_.emplace_back(add(std::move(input), {}));
}

Value Graph::add_constant(Tensor tensor) {
  std::vector<ValueInfo> outputs;
  outputs.push_back(ValueInfo::of(tensor));
  return append({Constant{std::move(tensor)}, {}, std::move(outputs), origin_}).output();
}

size_t Graph::deduce_and_append(Op op, Values inputs) {
  SmallVector<const ValueInfo*, 8> infos;
  for (const Value input : inputs) infos.push_back(&input.info());
  std::vector<ValueInfo> outputs = deduce(op, {infos}, Folding::weights);

  const size_t first = nodes_.size();
  if (!outputs.front().constant) {
    append({std::move(op), std::move(inputs), std::move(outputs), origin_});
  } else if (outputs.size() == 1) {
    append({Constant{outputs.front().constant}, {}, std::move(outputs), origin_});
  } else {
    for (const ValueInfo& output : outputs) add_constant(output.constant);
  }
  return first;
}

Value Graph::add(Op op, Values inputs) {
  return nodes_[deduce_and_append(std::move(op), std::move(inputs))].output();
}

Values Graph::add_node(Op op, Values inputs) {
  Values results;
  for (size_t i = deduce_and_append(std::move(op), std::move(inputs)); i < nodes_.size(); ++i) {
    for (size_t j = 0; j < nodes_[i].outputs.size(); ++j) results.push_back(nodes_[i].output(j));
  }
  return results;
}

void Graph::add_output(std::string name, Value value) {
  output_names_.push_back(std::move(name));
  outputs_.push_back(value);
}

std::vector<Port> Graph::output_ports() const {
  std::vector<Port> ports;
  for (size_t i = 0; i < outputs_.size(); ++i) {
    std::vector<Dimension> dimensions;
    for (const Dim& dim : outputs_[i].shape()) {
      if (const auto symbol = dim.symbol()) {
        dimensions.push_back(input_ports_[symbol->input].get_partial_shape()[symbol->axis]);
      } else {
        dimensions.push_back(dim.is_constant() ? Dimension(dim.value()) : Dimension());
      }
    }
    ports.emplace_back(output_names_[i], outputs_[i].type(), std::move(dimensions));
  }
  return ports;
}

std::vector<int> Graph::count_uses() const {
  std::vector<int> uses(value_count_);
  for (const Value output : outputs_) ++uses[output.id()];
  for (const Node& node : std::views::reverse(nodes_)) {
    if (!node.is_used(uses)) continue;
    for (const Value input : node.inputs) ++uses[input.id()];
  }
  return uses;
}

}  // namespace ferrule
