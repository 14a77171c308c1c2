#include <algorithm>
#include <utility>

#include "ops/assembly.hpp"
#include "ops/convolution.hpp"
#include "passes/pattern.hpp"
#include "passes/rules.hpp"

namespace ferrule::rules {

bool is_sole_convolution(Value value, const Uses& uses) {
  const Values& inputs = value.node().inputs;
  return value.is<ops::Conv>() && uses.is_single(value) &&
         std::all_of(inputs.begin() + 1, inputs.end(), [](Value v) { return bool(v.constant()); });
}

// Only a convolution pads with zeros. A pool ignores its padding, so the same would be wrong there.
Value fold_padding(Value root, const Uses& /*uses*/) {
  const auto* conv = root.op<ops::Conv>();
  if (conv == nullptr || conv->window.padding != ops::Window::Padding::given) return {};
  const Value padded = root.input(0);
  if (padded.node().op != ops::Pad{ops::Pad::Mode::constant}) return {};
  if (!padded.input(1).constant() || scalar_of(padded.input(2)) != 0) return {};

  const std::vector<int64_t> pads = to_vector<int64_t>(padded.input(1).constant());
  ops::Conv folded = *conv;
  for (int64_t axis = 0; axis < root.rank(); ++axis) {
    const int64_t before = pads[axis], after = pads[root.rank() + axis];
    if (before == 0 && after == 0) continue;
    if (axis < 2 || before < 0 || after < 0) return {};
    folded.window.axes[axis - 2].pad_begin += before;
    folded.window.axes[axis - 2].pad_end += after;
  }
  Values inputs = root.node().inputs;
  inputs[0] = padded.input(0);
  return root.graph().add(folded, inputs);
}

// This is where a batch normalisation goes.
Value fold_channel_affine(Value root, const Uses& uses) {
  static const Pattern conv([](Value value, Match&) { return value.is<ops::Conv>(); });
  static const Pattern term;
  static const Pattern scaled = apply(ops::Binary::Kind::multiply, conv, term);
  static const Pattern affine = scaled | (conv + term);
  const auto found = affine.match(root, uses);
  if (!found) return {};
  const Match& match = *found;
  const Value image = match[conv];
  if (!is_sole_convolution(image, uses) || !varies_only_along(1, match[term], image)) return {};

  Values inputs = image.node().inputs;
  const bool has_bias = inputs.size() > 2;
  const Value channels = expand(reshape(match[term], Shape{-1}), lengths_of(image, 1, 2));
  if (match[scaled]) {
    Shape by_filter(image.rank(), 1);
    by_filter[0] = -1;
    inputs[1] = inputs[1] * reshape(channels, by_filter);
    if (has_bias) inputs[2] = inputs[2] * channels;
  } else if (has_bias) {
    inputs[2] = inputs[2] + channels;
  } else {
    inputs.push_back(channels);
  }
  root.graph().set_origin(image.node().origin);
  return root.graph().add(image.node().op, inputs);
}

// Each convolution can then take its share of a batch normalisation, and the activation.
Value distribute_over_convolutions(Value root, const Uses& uses) {
  const bool is_affine = root.node().op == ops::Binary{ops::Binary::Kind::multiply} ||
                         root.node().op == ops::Binary{ops::Binary::Kind::add};
  if (!is_affine && !root.is<ops::Unary>()) return {};
  const Value whole = root.input(0);
  if (whole.node().op != ops::Concat{1} || !uses.is_single(whole)) return {};
  Values parts = whole.node().inputs;
  if (!std::ranges::all_of(parts, [&](Value part) { return is_sole_convolution(part, uses); }))
    return {};
  if (is_affine && !varies_only_along(1, root.input(1), whole)) return {};

  Shape by_channel(whole.rank() - 1, 1);
  by_channel[0] = -1;
  int64_t end = 0;
  for (Value& part : parts) {
    Values inputs{part};
    const int64_t begin = std::exchange(end, end + part.shape()[1].value());
    if (is_affine) {
      const Value all = expand(reshape(root.input(1), Shape{-1}), lengths_of(whole, 1, 2));
      inputs.push_back(reshape(slice(all, 0, begin, end), by_channel));
    }
    part = root.graph().add(root.node().op, inputs);
  }
  return concat(parts, 1);
}

}  // namespace ferrule::rules
