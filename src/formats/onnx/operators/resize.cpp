#include "ops/resize.hpp"

#include <algorithm>
#include <cmath>

#include "formats/onnx/operators/families.hpp"
#include "formats/onnx/operators/idioms.hpp"

namespace ferrule::onnx {
namespace {

using ops::Resize;
using enum Resize::Sampling;
using enum Resize::Coordinates;

// True if enlarging by a whole factor repeats each element that many times.
bool repeats_elements(const Resize& op) {
  switch (op.coordinates) {
    case half_pixel:
    case half_pixel_symmetric:
    case pytorch_half_pixel:
      return op.sampling == round_prefer_floor || op.sampling == round_prefer_ceil;
    case tf_half_pixel_for_nn:
    case asymmetric: return op.sampling == floor;
    default: return false;
  }
}

// For every axis, if they are all known to be whole.
std::optional<Integers> whole_factors(Value x, Value target, Value resized) {
  const auto is_whole = [](double number) { return number == std::floor(number); };
  if (target.constant() && !std::ranges::all_of(to_vector<double>(target.constant()), is_whole)) {
    return std::nullopt;
  }
  Integers factors;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const Dim &length = x.shape()[axis], &new_length = resized.shape()[axis];
    const Dim factor = length == 0 ? 1 : floor_div(new_length, length);
    if (!factor.is_constant() || factor * length != new_length) return std::nullopt;
    factors.push_back(factor.value());
  }
  return factors;
}

Value repeat_elements(Value x, const Integers& factors) {
  Axes added;
  Shape copies;
  for (const int64_t factor : factors) {
    copies.push_back(1);
    if (factor == 1) continue;
    added.push_back(std::ssize(copies));
    copies.push_back(factor);
  }
  const Value repeated = expand(unsqueeze(x, added), integers(x.graph(), copies));
  return reshape(repeated, shape_of(x) * integers(x.graph(), factors));
}

Value resize(const Resize& op, Value x, Value target) {
  // Taking the nearest only moves elements, and f64 holds an integer of up to 32 bits exactly.
  const bool widens =
      op.sampling != linear && !element::is_real(x.type()) && element::size_of(x.type()) <= 4;
  const Value resized = x.graph().add(op, {widens ? cast(x, element::f64) : x, target});
  const auto factors = repeats_elements(op) ? whole_factors(x, target, resized) : std::nullopt;
  return factors ? repeat_elements(x, *factors) : cast(resized, x.type());
}

Resize::Sampling sampling_of(NodeContext& node, Resize::Sampling nearest) {
  return node.choice<Resize::Sampling>("mode", {{"nearest", nearest}, {"linear", linear}});
}

// Also Resize in opset 10.
Values lower_upsample(NodeContext& node) {
  const Value x = node.input(0);
  const Resize op{all_axes(x.rank()), sampling_of(node, floor), asymmetric};
  return {resize(op, x, node.operand(1, "scales", 9))};
}

std::vector<double> crop_region(Value roi, size_t axis_count) {
  require(roi && roi.constant(), "the roi must be constant, not computed from the model's inputs");
  std::vector<double> region = to_vector<double>(roi.constant());
  const auto is_finite = [](double fraction) {
    return std::isfinite(static_cast<float>(fraction));
  };
  require(region.size() == 2 * axis_count && std::ranges::all_of(region, is_finite),
          "the roi must be {} finite numbers", 2 * axis_count);
  return region;
}

Values lower_resize(NodeContext& node) {
  if (node.opset() < 11) return lower_upsample(node);
  node.require_default("antialias", 0);
  node.choice<bool>("keep_aspect_ratio_policy", {{"stretch", true}});
  node.ignore({"cubic_coeff_a", "exclude_outside"});  // only cubic sampling reaches outside

  // Before opset 13, an empty tensor stood for an input that was left out.
  const auto is_given = [](Value value) { return value && value.shape() != Dims{0}; };
  const Value x = node.input(0), scales = node.optional_input(2), sizes = node.optional_input(3);
  require(is_given(scales) != is_given(sizes), "it needs either scales or sizes");

  const auto nearest =
      node.choice<Resize::Sampling>("nearest_mode", {{"round_prefer_floor", round_prefer_floor},
                                                     {"round_prefer_ceil", round_prefer_ceil},
                                                     {"floor", floor},
                                                     {"ceil", ceil}});
  const auto coordinates = node.choice<Resize::Coordinates>(
      "coordinate_transformation_mode", {{"half_pixel", half_pixel},
                                         {"half_pixel_symmetric", half_pixel_symmetric},
                                         {"pytorch_half_pixel", pytorch_half_pixel},
                                         {"tf_half_pixel_for_nn", tf_half_pixel_for_nn},
                                         {"align_corners", align_corners},
                                         {"asymmetric", asymmetric},
                                         {"tf_crop_and_resize", tf_crop_and_resize}});
  Resize op{resolve_axes(node.find<Integers>("axes").value_or(all_axes(x.rank())), x.rank()),
            sampling_of(node, nearest),
            coordinates,
            {},
            node.real("extrapolation_value", 0)};
  if (coordinates == tf_crop_and_resize) {
    require(is_given(sizes), "tf_crop_and_resize is supported with sizes, but not with scales");
    op.region = crop_region(node.optional_input(1), op.axes.size());
  }
  return {resize(op, x, is_given(sizes) ? sizes : scales)};
}

constexpr Lowering kTable[] = {
    {"Resize", lower_resize},
    {"Upsample", lower_upsample},
};

}  // namespace

extern constexpr Family kResizingOperators = kTable;

}  // namespace ferrule::onnx
