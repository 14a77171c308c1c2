#include "devices/cpu/sample_axes.hpp"

#include <algorithm>

#include "devices/cpu/convolution/blocks.hpp"
#include "devices/cpu/convolution/prologue.hpp"
#include "devices/cpu/narrow/narrow_fusion.hpp"
#include "devices/cpu/products/siblings.hpp"
#include "ops/assembly.hpp"
#include "ops/indexing.hpp"
#include "ops/reduction.hpp"
#include "ops/resize.hpp"
#include "ops/shapes.hpp"
#include "ops/spread.hpp"
#include "ops/views.hpp"

namespace ferrule::cpu {
namespace {

/// Follows the samples through a graph. A value has them on one axis, one after another and each
/// with the same number of positions, or else it has nothing to do with them.
class SampleAxes {
 public:
  explicit SampleAxes(const Graph& graph) : axes_(graph.value_count(), kNone) {}

  bool follow(const Node& node) {
    if (const auto* op = node.op.as<ops::DimValues>()) {
      const auto counts = [&](const Dim& x) { return with_samples(x, 1) != batched(x); };
      if (std::ranges::any_of(op->values, counts)) axes_[node.first_value_id] = kLengths;
      return true;
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const std::optional<int64_t> axis = find_axis(node.outputs[i].shape);
      if (!axis) return false;
      axes_[node.output(i).id()] = *axis;
    }
    if (node.op.is<Input>()) return has_one_position_each(node.output());
    const auto is_apart = [&](Value value) { return axis_of(value) == kNone; };
    if (std::ranges::all_of(node.inputs, is_apart)) return !node.op.is_random();
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const int64_t axis = axis_of(node.inputs[i]);
      const bool is_sizing = node.op.role(i) == Role::sizing;
      if (axis >= 0 && is_sizing) return false;
      if (axis == kLengths &&
          !(is_sizing && node.op.is<ops::Reshape, ops::Expand, ops::Resize>())) {
        return false;
      }
    }
    return axis_of(node.output()) >= 0 && keeps_apart(node);
  }

  bool has_one_position_each(Value value) const {
    return axis_of(value) == 0 && batched(value.shape()[0]) == samples_;
  }

 private:
  static constexpr int64_t kNone = -1;
  static constexpr int64_t kLengths = -2;  // some of which count the samples

  int64_t axis_of(Value value) const { return axes_[value.id()]; }
  Dim batched(const Dim& length) const { return with_samples(length, samples_); }

  std::optional<int64_t> find_axis(const Dims& shape) const {
    int64_t found = kNone;
    for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
      if (shape[axis].is_constant()) continue;
      if (!shape[axis].is_determined()) return std::nullopt;
      const Dim all = batched(shape[axis]), one = with_samples(shape[axis], 1);
      if (all == one) continue;
      if (found != kNone || all != one * samples_) return std::nullopt;
      found = axis;
    }
    return found;
  }

  // The result has samples. An operator that consumes their axis has been ruled out by that.
  bool keeps_apart(const Node& node) const {
    using namespace ops;
    const Op& op = node.op;
    const Value result = node.output(), data = node.inputs[0];
    const int64_t axis = axis_of(result), axes_after = result.rank() - 1 - axis;
    const auto is_apart = [&](Value value) { return axis_of(value) == kNone; };
    const auto lines_up = [&](Value input) {
      return axis_of(input) >= 0 && input.rank() - 1 - axis_of(input) == axes_after &&
             batched(input.shape()[axis_of(input)]) == batched(result.shape()[axis]);
    };
    const auto broadcasts = [&](Value input) { return axis_of(input) < 0 || lines_up(input); };
    const auto avoids = [&](const Axes& axes) { return std::ranges::count(axes, axis) == 0; };
    const bool is_aligned = std::ranges::all_of(node.inputs, broadcasts);
    const bool only_data_has_samples =
        lines_up(data) && std::all_of(node.inputs.begin() + 1, node.inputs.end(),
                                      [&](Value input) { return axis_of(input) < 0; });

    if (op.is<Chain, Unary, Binary, Select, Cast, Expand>()) return is_aligned;
    if (op.is<Fused<Conv>, WindowBlock, PrefacedConv, Pool>()) return is_aligned && axis == 0;
    if (op.is<Attention>()) return is_aligned && axes_after >= 2;
    if (op.is<Fused<MatMul>, Fused<NarrowMatMul>, SiblingProducts>()) {
      return is_aligned && (axes_after >= 2 || (axes_after == 1 && is_apart(node.inputs[1])));
    }
    if (op.is<Transpose>()) return true;
    if (op.is<Reshape>()) {
      const auto before = [&](Value x) {
        return product({x.shape().begin(), x.shape().begin() + axis_of(x)});
      };
      return axis_of(data) >= 0 && before(data) == before(result);
    }
    if (op.is<Gather>()) return is_apart(data) || is_apart(node.inputs[1]);
    if (const auto* concat = op.as<Concat>()) {
      return concat->axis != axis && std::ranges::all_of(node.inputs, lines_up);
    }
    if (const auto* spread = op.as<Spread>()) return is_aligned && avoids(spread->axes);
    if (!only_data_has_samples) return false;

    if (op.is<LayerNorm>()) return axes_after > 0;
    if (const auto* reduce = op.as<Reduce>()) return avoids(reduce->axes);
    if (const auto* softmax = op.as<Softmax>()) return softmax->axis != axis;
    if (const auto* slice = op.as<Slice>()) return avoids(slice->axes);
    if (const auto* resize = op.as<Resize>()) {
      // The others leave an axis alone if it keeps its length.
      using enum Resize::Coordinates;
      return resize->fit == Resize::Fit::stretch &&
             (avoids(resize->axes) || (resize->coordinates != tf_half_pixel_for_nn &&
                                       resize->coordinates != tf_crop_and_resize));
    }
    if (!op.is<Pad>()) return false;
    const std::optional<Dims>& pads = node.inputs[1].info().contents;
    return pads && (*pads)[axis] == 0 && (*pads)[result.rank() + axis] == 0;
  }

  const Dim samples_{Dim::Symbol{}};
  std::vector<int64_t> axes_;  // by value
};

}  // namespace

Dim with_samples(const Dim& length, const Dim& samples) {
  return length.substitute(
      [&](Dim::Symbol symbol) { return symbol.axis == 0 ? samples : Dim(symbol); });
}

bool keeps_samples_apart(const Graph& graph) try {
  SampleAxes axes(graph);
  return std::ranges::all_of(graph.nodes(), [&](const Node& node) { return axes.follow(node); }) &&
         std::ranges::all_of(graph.outputs(),
                             [&](Value output) { return axes.has_one_position_each(output); });
} catch (const Error&) {
  return false;  // some length is impossible with one sample
}

}  // namespace ferrule::cpu
