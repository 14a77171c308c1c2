#include "graph/graph.hpp"

#include <algorithm>
#include <cstring>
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
  if (a.get_size() > kMaxContents) return a.data() == b.data() && view_of(a) == view_of(b);
  return a.get_size() == 0 ||
         std::memcmp(continuous(a).data(), continuous(b).data(), a.get_byte_size()) == 0;
}

const Node& Graph::append(Op op, Values inputs, std::vector<ValueInfo> outputs) {
  const size_t first_id = std::exchange(value_count_, value_count_ + outputs.size());
  nodes_.push_back({std::move(op), std::move(inputs), std::move(outputs), origin_, this, first_id});
  return nodes_.back();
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
  std::vector<ValueInfo> outputs{ValueInfo::of(tensor)};
  return append(Constant{std::move(tensor)}, {}, std::move(outputs)).output();
}

Values Graph::add_node(Op op, Values inputs) {
  std::vector<const ValueInfo*> infos(inputs.size());
  std::ranges::transform(inputs, infos.begin(), [](Value value) { return &value.info(); });
  std::vector<ValueInfo> outputs = deduce(op, {infos}, Folding::weights);

  Values results;
  if (outputs.front().constant) {
    for (ValueInfo& output : outputs) {
      results.push_back(append(Constant{output.constant}, {}, {output}).output());
    }
  } else {
    const Node& node = append(std::move(op), std::move(inputs), std::move(outputs));
    for (size_t i = 0; i < node.outputs.size(); ++i) results.push_back(node.output(i));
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
