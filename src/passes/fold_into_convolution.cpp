#include <algorithm>

#include "ops/assembly.hpp"
#include "ops/convolution.hpp"
#include "passes/pattern.hpp"
#include "passes/rules.hpp"

namespace ferrule::rules {
namespace {

// True for a constant that, broadcast with `image`, varies by channel at most.
bool is_per_channel(Value factor, Value image) {
  if (!factor.constant() || factor.rank() > image.rank()) return false;
  for (int64_t axis = 0; axis < factor.rank(); ++axis) {
    const Dim& length = factor.shape()[axis];
    const bool is_channel = axis + image.rank() - factor.rank() == 1;
    if (length != 1 && !(is_channel && length == image.shape()[1])) return false;
  }
  return true;
}

bool has_constant_parameters(Value conv) {
  const Values& inputs = conv.node().inputs;
  return std::all_of(inputs.begin() + 1, inputs.end(), [](Value v) { return bool(v.constant()); });
}

}  // namespace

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
  if (!uses.is_single(image) || !has_constant_parameters(image)) return {};
  if (!is_per_channel(match[term], image)) return {};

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

}  // namespace ferrule::rules
