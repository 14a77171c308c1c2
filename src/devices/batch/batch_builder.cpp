#include "devices/batch/batch_builder.hpp"

#include "ops/formula.hpp"
#include "ops/shapes.hpp"

namespace ferrule::batch {

Value move_axis(Value x, int64_t from, int64_t to) {
  Axes order = all_axes(x.rank());
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return transpose(x, order);
}

BatchBuilder::BatchBuilder(const Graph& original) : forms_(original.value_count()) {
  require(!original.inputs().empty(), "the model has no inputs");
  for (const Port& port : original.input_ports()) {
    std::vector<Dimension> lengths{Dimension()};
    lengths.insert(lengths.end(), port.get_partial_shape().begin(), port.get_partial_shape().end());
    graph_->add_input({port.get_any_name(), port.get_element_type(), std::move(lengths)});
  }
  count_ = lengths_of(graph_->inputs().front(), 0, 1);
  // Each input has a symbol of its own for the count, and shape rules should see that it is one.
  for (size_t i = 0; i < original.inputs().size(); ++i) {
    const Value input = graph_->inputs()[i];
    set_stacked(original.inputs()[i],
                reshape(input, concat({count_, lengths_of(input, 1, input.rank())}, 0)));
  }
}

Dim BatchBuilder::translate(const Dim& length) const {
  return length.substitute(
      [&](Dim::Symbol symbol) { return graph_->inputs()[symbol.input].shape()[symbol.axis + 1]; });
}

Value BatchBuilder::stacked(Value original) {
  Forms& forms = forms_[original.id()];
  if (!forms.stacked) {
    forms.stacked = forms.shared ? expand(forms.shared, concat({count_, shape_of(forms.shared)}, 0))
                                 : split(forms.joined, 0);
  }
  return forms.stacked;
}

Value BatchBuilder::joined(Value original, int64_t axis) {
  if (axis != 0) return join(stacked(original), axis);
  Forms& forms = forms_[original.id()];
  if (!forms.joined) forms.joined = join(stacked(original), 0);
  return forms.joined;
}

void BatchBuilder::set_joined(Value original, Value value, int64_t axis) {
  if (axis != 0) return set_stacked(original, split(value, axis));
  forms_[original.id()].joined = value;
}

Value BatchBuilder::join(Value stack, int64_t axis) {
  const Value total = count_ * lengths_of(stack, axis + 1, axis + 2);
  return reshape(move_axis(stack, 0, axis), concat({lengths_of(stack, 1, axis + 1), total,
                                                    lengths_of(stack, axis + 2, stack.rank())},
                                                   0));
}

Value BatchBuilder::split(Value joined, int64_t axis) {
  // Division of tensors has no symbolic result unless the dividend's sign can be proved.
  const Dim each = floor_div(joined.shape()[axis], graph_->inputs().front().shape().front());
  const Value length = each.is_determined() ? dim_values(*graph_, {each})
                                            : lengths_of(joined, axis, axis + 1) / count_;
  const Value shape = concat(
      {lengths_of(joined, 0, axis), count_, length, lengths_of(joined, axis + 1, joined.rank())},
      0);
  return move_axis(reshape(joined, shape), axis, 0);
}

}  // namespace ferrule::batch
