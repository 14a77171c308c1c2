#include "formats/onnx/operators/idioms.hpp"

#include "formats/onnx/operators/node_context.hpp"
#include "ops/generation.hpp"
#include "ops/indexing.hpp"
#include "ops/views.hpp"

namespace ferrule::onnx {

Value multiply_arrays(Value a, Value b, const std::function<Value(Value, Value)>& multiply) {
  const bool is_row = a.rank() == 1, is_column = b.rank() == 1;
  const Value product = multiply(is_row ? unsqueeze(a, {0}) : a, is_column ? unsqueeze(b, {1}) : b);
  Axes added;
  if (is_row) added.push_back(product.rank() - 2);
  if (is_column) added.push_back(product.rank() - 1);
  return added.empty() ? product : squeeze(product, added);
}

Value transpose_matrices(Value x) {
  if (x.rank() < 2) return x;
  Axes order = all_axes(x.rank());
  std::swap(order.back(), order[order.size() - 2]);
  return transpose(x, order);
}

Value diagonals_of(Value x) {
  const Value rows = unsqueeze(count_to(length_of(x, x.rank() - 2)), {1});
  return count_to(length_of(x, x.rank() - 1)) - rows;
}

Value size_of(Value x, int64_t first, int64_t last) {
  return reduce(ReduceKind::product, lengths_of(x, first, last), {0});
}

Value merge_axes(Value x, int64_t first, int64_t last) {
  if (last == first + 1) return x;
  const Values lengths{lengths_of(x, 0, first), size_of(x, first, last),
                       lengths_of(x, last, x.rank())};
  return reshape(x, concat(lengths, 0));
}

Value along(int64_t axis, int64_t rank, Value vector) {
  return unsqueeze(vector, axes_between(1, rank - axis));
}

Value per_channel(Value vector, Value x) {
  require(x.rank() >= 2 && vector.rank() == 1 && may_equal(vector.shape()[0], x.shape()[1]),
          "expected one number for each channel of {}, found {}", x.shape(), vector.shape());
  Shape shape(x.rank() - 1, 1);
  shape[0] = -1;
  return reshape(vector, shape);
}

Value count_to(Value count) {
  return count.graph().add(ops::Range{},
                           {scalar_like(count, 0), as_scalar(count), scalar_like(count, 1)});
}

Value reversed(Value x, int64_t axis) {
  Graph& graph = x.graph();
  const Value back = integers(graph, {-1});
  return graph.add(ops::Slice{{axis}}, {x, back, integers(graph, {INT64_MIN}), back});
}

Value counted_from_front(Value indices, Value length) {
  return select(less(indices, scalar_like(indices, 0)), indices + length, indices);
}

Value take(Value data, int64_t axis, Value indices) {
  return data.graph().add(ops::Gather{axis}, {data, indices});
}

Value pick(Value vector, const std::vector<int64_t>& positions) {
  return take(vector, 0, integers(vector.graph(), positions));
}

Value replace_at(Value base, const std::vector<int64_t>& positions, Value updates) {
  require(updates.rank() == 1 && may_equal(updates.shape()[0], std::ssize(positions)),
          "expected {} numbers for the axes, found {}", positions.size(), updates.shape());
  // A Gather, unlike a Scatter, carries symbolic lengths along.
  const int64_t size = base.shape()[0].value();
  std::vector<int64_t> sources = all_axes(size);
  for (int64_t i = 0; i < std::ssize(positions); ++i) sources[positions[i]] = size + i;
  return pick(concat({base, updates}, 0), sources);
}

Value blank_like(Value x) {
  if (x.type() != element::string) return scalar_like(x, 0);
  return x.graph().add_constant(Tensor::of_strings({}, {""}));
}

}  // namespace ferrule::onnx
