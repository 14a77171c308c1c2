#include "ops/code_formulas.hpp"

#include <algorithm>

#include "graph/encoded_weights.hpp"
#include "ops/assembly.hpp"

namespace ferrule {
namespace {

// Clips to the range of an integer type that reals are quantised to.
std::optional<ops::Unary> saturation_of(element::Type type) {
  using enum ops::Unary::Kind;
  switch (type) {
    case element::u2: return {{clip, 0, 3}};
    case element::i2: return {{clip, -2, 1}};
    case element::u4: return {{clip, 0, 15}};
    case element::i4: return {{clip, -8, 7}};
    case element::u8: return {{clip, 0, 255}};
    case element::i8: return {{clip, -128, 127}};
    case element::u16: return {{clip, 0, 65535}};
    case element::i16: return {{clip, -32768, 32767}};
    default: return std::nullopt;
  }
}

// If `to_integer_codes` has made the codes with this zero point, they need never be stored: what is
// left is to round and to clip. Only NaN, for which there is no code, comes out otherwise: as NaN.
Value centered_at_source(Value codes, Value zero_point) {
  const std::optional<ops::Unary> saturation = saturation_of(codes.type());
  if (!saturation || !codes.is<ops::Cast>()) return {};
  const Value clipped = codes.input(0);
  if (clipped.type() != element::f32 || clipped.node().op != *saturation) return {};
  const Value sum = clipped.input(0);
  if (sum.node().op != ops::Binary{ops::Binary::Kind::add}) return {};
  const Value steps = sum.input(0), added = sum.input(1);
  if (steps.node().op != ops::Unary{ops::Unary::Kind::round} || added.rank() != 0) return {};

  const std::optional<double> number = zero_point ? scalar_of(zero_point) : 0;
  const bool is_same =
      number ? scalar_of(added) == number : added.is<ops::Cast>() && added.input(0) == zero_point;
  if (!is_same) return {};
  const Value low = scalar_like(added, saturation->alpha) - added;
  const Value high = scalar_like(added, saturation->beta) - added;
  return apply(ops::Binary::Kind::min, apply(ops::Binary::Kind::max, steps, low), high);
}

}  // namespace

Value centered(Value codes, Value zero_point) {
  require(!zero_point || zero_point.type() == codes.type(),
          "the codes are {}, but their zero point is {}", codes.type(),
          zero_point ? zero_point.type() : codes.type());
  if (const Value shortcut = centered_at_source(codes, zero_point)) return shortcut;
  if (is_all_zero(zero_point)) return cast(codes, element::f32);
  return precomputed({codes, zero_point}, [](const Values& in) {
    return with_shape_of(in[0], cast(in[0], element::f32) - cast(in[1], element::f32));
  });
}

bool is_all_zero(Value zero_point) {
  if (!zero_point) return true;
  return zero_point.constant() && std::ranges::all_of(to_vector<float>(zero_point.constant()),
                                                      [](float number) { return number == 0; });
}

Value to_integer_codes(Value steps, Value zero_point) {
  const std::optional<ops::Unary> saturation = saturation_of(zero_point.type());
  if (!saturation) return {};
  const Value codes = apply(ops::Unary::Kind::round, steps) + cast(zero_point, steps.type());
  return cast(apply(*saturation, codes), zero_point.type());
}

Value in_runs(Value x, int64_t axis, int64_t size) {
  Graph& graph = x.graph();
  const Value length = lengths_of(x, axis, axis + 1), run = integers(graph, {size});
  const Value count = (length + static_cast<double>(size - 1)) / run;
  const Value pads = concat({integers(graph, Shape(x.rank() + axis)), count * run - length,
                             integers(graph, Shape(x.rank() - axis - 1))},
                            0);
  return reshape(
      graph.add(ops::Pad{}, {x, pads, scalar_like(x, 0)}),
      concat({lengths_of(x, 0, axis), count, run, lengths_of(x, axis + 1, x.rank())}, 0));
}

Value with_shape_of(Value x, Value result) {
  require(std::ranges::equal(x.shape(), result.shape(), may_equal),
          "a scale or zero point does not suit the shape {}, but makes it {}", x.shape(),
          result.shape());
  return result.shape() == x.shape() ? result : reshape(result, shape_of(x));
}

Value precomputed(const Values& inputs, const std::function<Value(const Values&)>& formula) {
  if (std::ranges::any_of(inputs, [](Value input) { return input && !input.constant(); })) {
    return formula(inputs);
  }
  Graph scratch;
  Values copies = inputs;
  for (Value& copy : copies) {
    if (copy) copy = scratch.add_constant(copy.constant());
  }
  return inputs.front().graph().add_constant(compute(formula(copies)));
}

}  // namespace ferrule
