#include "ops/formula.hpp"

#include <algorithm>

#include "ops/assembly.hpp"
#include "ops/matmul.hpp"
#include "ops/shapes.hpp"
#include "ops/views.hpp"

namespace ferrule {
namespace {

using BinaryKind = ops::Binary::Kind;

bool contains(const Axes& axes, int64_t axis) { return std::ranges::count(axes, axis) > 0; }

// Where the input shapes determine the lengths, one node says so in place of a chain of them.
std::optional<Value> determined(Graph& graph, const Dims& lengths) {
  if (!std::ranges::all_of(lengths, &Dim::is_determined)) return std::nullopt;
  return dim_values(graph, lengths);
}

// Reshapes to the lengths of these axes of `x`, with a length of 1 for each -1.
Value with_axes(Value x, const Axes& axes) {
  Dims lengths;
  for (const int64_t axis : axes) lengths.push_back(axis < 0 ? 1 : x.shape()[axis]);
  if (const auto shape = determined(x.graph(), lengths)) return reshape(x, *shape);
  Values parts;
  for (const int64_t axis : axes) {
    parts.push_back(axis < 0 ? integers(x.graph(), {1}) : lengths_of(x, axis, axis + 1));
  }
  return reshape(x, concat(parts, 0));
}

}  // namespace

Value scalar_like(Value like, double number) {
  return like.graph().add_constant(convert(make_tensor<double>({}, {number}), like.type()));
}

Value integers(Graph& graph, const std::vector<int64_t>& numbers) {
  return graph.add_constant(make_tensor({std::ssize(numbers)}, numbers));
}

std::optional<double> scalar_of(Value value) {
  if (!value.constant() || value.constant().get_size() != 1) return std::nullopt;
  double number = 0;
  convert(Array{value.type(), {}, value.constant().data()}, {element::f64, {}, &number});
  return number;
}

Value apply(ops::Unary op, Value x) { return x.graph().add(op, {x}); }
Value apply(ops::Unary::Kind kind, Value x) { return apply(ops::Unary{kind}, x); }
Value apply(BinaryKind kind, Value a, Value b) { return a.graph().add(ops::Binary{kind}, {a, b}); }
Value operator+(Value a, Value b) { return apply(BinaryKind::add, a, b); }
Value operator-(Value a, Value b) { return apply(BinaryKind::subtract, a, b); }
Value operator*(Value a, Value b) { return apply(BinaryKind::multiply, a, b); }
Value operator/(Value a, Value b) { return apply(BinaryKind::divide, a, b); }

Value select(Value condition, Value if_true, Value if_false) {
  return condition.graph().add(ops::Select{}, {condition, if_true, if_false});
}

Value cast(Value x, element::Type type) {
  return x.type() == type ? x : x.graph().add(ops::Cast{type}, {x});
}

Value matmul(Value a, Value b) { return a.graph().add(ops::MatMul{}, {a, b}); }

Value reduce(ops::Reduce::Kind kind, Value x, Axes axes) {
  std::ranges::sort(axes);
  return x.graph().add(ops::Reduce{kind, std::move(axes)}, {x});
}

Value shape_of(Value x) { return x.graph().add(ops::ShapeOf{}, {x}); }

Value lengths_of(Value x, int64_t first, int64_t last) {
  return first == 0 && last == x.rank() ? shape_of(x) : slice(shape_of(x), 0, first, last);
}

Value reshape(Value x, Value shape) { return x.graph().add(ops::Reshape{}, {x, shape}); }
Value reshape(Value x, const Shape& shape) { return reshape(x, integers(x.graph(), shape)); }

Value transpose(Value x, Axes permutation) {
  return x.graph().add(ops::Transpose{std::move(permutation)}, {x});
}

Value expand(Value x, Value shape) { return x.graph().add(ops::Expand{}, {x, shape}); }

Value slice(Value x, int64_t axis, Value start, Value end) {
  return x.graph().add(ops::Slice{{axis}}, {x, start, end, integers(x.graph(), {1})});
}

Value slice(Value x, int64_t axis, int64_t start, int64_t end) {
  return slice(x, axis, integers(x.graph(), {start}), integers(x.graph(), {end}));
}

Value concat(const Values& parts, int64_t axis) {
  return parts.front().graph().add(ops::Concat{axis}, parts);
}

Value squeeze(Value x, const Axes& axes) {
  for (const int64_t axis : axes) {
    require(axis >= 0 && axis < x.rank() && may_equal(x.shape()[axis], 1),
            "axis {} of {} does not have length 1", axis, x.shape());
  }
  Axes kept = all_axes(x.rank());
  erase_if(kept, [&](int64_t axis) { return contains(axes, axis); });
  return with_axes(x, kept);
}

Value unsqueeze(Value x, const Axes& axes) {
  Axes sources;
  for (int64_t axis = 0, next = 0; axis < x.rank() + std::ssize(axes); ++axis) {
    sources.push_back(contains(axes, axis) ? -1 : next++);
    require(next <= x.rank(), "the axes {} are repeated or out of range", axes);
  }
  return with_axes(x, sources);
}

}  // namespace ferrule
