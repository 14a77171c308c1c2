#include "devices/hetero/subgraph.hpp"

#include <algorithm>

#include "ops/formula.hpp"
#include "ops/shapes.hpp"

namespace ferrule::hetero {
namespace {

/// Copies nodes into a new graph, and with each what it reads.
///
/// Shape arithmetic that crossed a cut as data would stall the device, and hide which lengths are
/// equal. So a part does it again, from the outlines of the values that it is about.
class Cutter {
 public:
  explicit Cutter(const Dataflow& flow)
      : flow_(flow), copies_(flow.graph().value_count()), outlines_(copies_.size()) {}

  void copy(const Node& node) {
    if (node.op.is<ops::ShapeOf>() && !copies_[node.inputs[0].id()]) {
      copies_[node.first_value_id] = dim_values(graph(), shape_from_outline(node.inputs[0]));
    } else if (const auto* op = node.op.as<ops::DimValues>()) {
      Dims lengths = op->values;
      for (Dim& length : lengths) length = translate(length);
      graph().set_origin(node.origin);
      copies_[node.first_value_id] = dim_values(graph(), op->type, op->shape, lengths);
    } else {
      Values inputs;
      for (const Value input : node.inputs) inputs.push_back(read(input));
      graph().set_origin(node.origin);
      std::ranges::copy(graph().add_node(node.op, inputs), &copies_[node.first_value_id]);
    }
  }

  void give(Value value, std::optional<size_t> output) {
    const bool is_given =
        std::ranges::count(result_.wiring.outputs, value.id(), &Wiring::Destination::value) > 0;
    if (is_given && !output) return;
    graph().add_output({}, read(value));
    result_.wiring.outputs.push_back({value.id(), output});
  }

  Subgraph finish() && { return std::move(result_); }

 private:
  Graph& graph() { return *result_.graph; }

  Value read(Value value) {
    if (copies_[value.id()]) return copies_[value.id()];
    if (flow_.is_copied(value)) {
      copy(value.node());
      return copies_[value.id()];
    }
    const Value input = add_input(value, false);
    const Dims shape = translate(value.shape(), input.shape());
    return copies_[value.id()] =
               shape == input.shape() ? input : reshape(input, dim_values(graph(), shape));
  }

  Value add_input(Value value, bool is_outline) {
    std::vector<Dimension> shape(is_outline ? 1 : 0, 0);
    for (const Dim& dim : value.shape())
      shape.push_back(dim.is_constant() ? Dimension(dim.value()) : Dimension());
    result_.wiring.inputs.push_back({value.id(), is_outline});
    graph().set_origin(std::make_shared<const Origin>());
    return graph().add_input({{}, is_outline ? element::u8 : value.type(), std::move(shape)});
  }

  /// The value's lengths, as its outline's symbols.
  Dims outline_of(Value value) {
    Value& outline = outlines_[value.id()];
    if (!outline) outline = add_input(value, true);
    return {outline.shape().begin() + 1, outline.shape().end()};
  }

  Dims shape_from_outline(Value value) { return translate(value.shape(), outline_of(value)); }

  Dim translate(const Dim& length) {
    return length.substitute([&](Dim::Symbol symbol) {
      return outline_of(flow_.graph().inputs()[symbol.input])[symbol.axis];
    });
  }

  /// `own` stands in for the lengths that the whole graph's inputs do not determine.
  Dims translate(const Dims& shape, Dims own) {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis].is_determined()) own[axis] = translate(shape[axis]);
    }
    return own;
  }

  const Dataflow& flow_;
  Subgraph result_{std::make_unique<Graph>(), {}};
  // By the whole graph's value ids.
  Values copies_;
  Values outlines_;
};

}  // namespace

Subgraph cut_out(const Dataflow& flow, const Partition& parts, size_t part,
                 std::span<const size_t> outputs) {
  Cutter cutter(flow);
  const auto is_own = [&](size_t work) {
    return work != Dataflow::kCaller && parts.part_of[work] == part;
  };
  for (size_t work = 0; work < flow.work().size(); ++work) {
    if (is_own(work)) cutter.copy(*flow.work()[work]);
  }
  for (const size_t output : outputs) cutter.give(flow.graph().outputs()[output], output);
  for (const Dataflow::Edge& edge : flow.edges()) {
    if (is_own(edge.from) && !is_own(edge.to)) cutter.give(edge.value, std::nullopt);
  }
  return std::move(cutter).finish();
}

}  // namespace ferrule::hetero
