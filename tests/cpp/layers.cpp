#include "layers.hpp"

#include <cmath>

namespace ferrule::testing {

Value with_activation(Trial& trial, Value x) {
  using Kind = ops::Unary::Kind;
  if (trial.one_in(4)) return x;
  return apply(
      trial.pick<ops::Unary>({ops::kRelu, {Kind::clip, -0.5F, 6}, {Kind::silu}, {Kind::gelu}}), x);
}

Value with_epilogue(Trial& trial, Value x, const Shape& shape) {
  const bool is_image = x.is<ops::Conv>();
  const int64_t residual = trial.between(0, 2);
  if (residual == 1) x = x + trial.data(shape);
  x = with_activation(trial, x);
  if (trial.one_in(4)) {
    Shape by_column(shape.size(), 1);
    const size_t axis = is_image ? 1 : shape.size() - 1;
    if (!trial.one_in(3)) by_column[axis] = shape[axis];
    if (!trial.one_in(3)) x = x * trial.weight(by_column);
    if (!trial.one_in(3)) x = trial.weight(by_column) + x;
  }
  return residual == 2 ? trial.data(shape) + x : x;
}

Image random_image(Trial& trial, const Shape& shape) { return {trial.data(shape), shape}; }

Image convolve(Trial& trial, const Image& x, const ops::Conv& conv, int64_t filters,
               bool has_fixed_weights) {
  Shape shape{filters, x.shape[1] / conv.groups};
  for (const ops::WindowAxis& axis : conv.window.axes) shape.push_back(axis.size);
  const float spread =
      2 / std::sqrt(static_cast<float>(element_count(std::span(shape).subspan(1))));
  Values inputs{x.value,
                has_fixed_weights ? trial.weight(shape, spread) : trial.data(shape, spread)};
  if (!trial.one_in(4)) inputs.push_back(trial.weight({filters}));
  return {trial.graph().add(conv, inputs),
          to_shape(conv.window.output_shape(to_dims(x.shape), filters))};
}

ops::WindowAxis any_window(Trial& trial) {
  return {trial.between(1, 5), trial.between(1, 3), trial.one_in(4) ? 2 : 1, trial.between(0, 3),
          trial.between(0, 3)};
}

ops::WindowAxis usual_window(Trial& trial) {
  const int64_t size = trial.pick({3, 3, 5, 7});
  return {size, trial.between(1, 2), 1, trial.between(size / 2 - 1, size / 2), size / 2};
}

Shape shape_under(Trial& trial, const ops::Window& window, int64_t channels, int64_t most_extra) {
  Shape shape{trial.between(1, 2), channels};
  for (const ops::WindowAxis& axis : window.axes)
    shape.push_back(axis.extent() + trial.between(0, most_extra));
  return shape;
}

}  // namespace ferrule::testing
