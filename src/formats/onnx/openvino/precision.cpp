// Layers that change the type of numbers, or round them as a narrower one would.
#include <cmath>

#include "formats/onnx/lowering.hpp"
#include "formats/onnx/openvino/operands.hpp"
#include "formats/onnx/operators/conversion.hpp"
#include "formats/onnx/operators/quantization.hpp"
#include "graph/encoded_weights.hpp"
#include "ops/quantization.hpp"

namespace ferrule::onnx::openvino {
namespace {

// Compressed weights are converted, shifted, scaled and reshaped. As a Dequantize they do not fold,
// and the rewrites merge those steps into it.
Values lower_convert(NodeContext& node) {
  const Value x = node.input(0);
  const element::Type type = type_attribute(node, "destination_type", x.type());
  const bool are_codes =
      x.constant() && element::size_of(x.type()) == 1 && x.type() != element::boolean;
  if (are_codes && (type == element::f32 || is_half(type))) {
    const Value one = node.graph().add_constant(make_tensor<float>({}, {1}));
    const Value zero = scalar_like(element::is_real(x.type()) ? one : x, 0);
    return {cast(node.graph().add(ops::Dequantize{}, {x, one, zero}), type)};
  }
  return {type == element::f32 && is_half(x.type()) ? widen(x, /*keeps_matrices=*/true)
                                                    : cast(x, type)};
}

Values lower_fake_convert(NodeContext& node) {
  const Value x = node.input(0), scale = node.input(1), shift = node.optional_input(2);
  const element::Type type = type_attribute(node, "destination_type", element::f8e4m3);
  const Value scaled_x = shift ? x * scale - shift : x * scale;
  const Value rounded = cast(cast(cast(scaled_x, element::f16), type), x.type());
  return {(shift ? rounded + shift : rounded) / scale};
}

std::vector<float> numbers_of(Value constant) { return to_vector<float>(constant.constant()); }

Value decoded_if_weight(Value x) {
  return is_encoded_weight(x) ? x.graph().add_constant(compute(x)) : x;
}

// The integer kernels take one scale and one zero point, so that is best written as one.
Value scalar_if_uniform(Value constant) {
  const std::vector<float> numbers = numbers_of(constant);
  const bool is_uniform =
      !numbers.empty() && std::ranges::count(numbers, numbers[0]) == std::ssize(numbers);
  return is_uniform ? scalar_like(constant, numbers[0]) : constant;
}

Value limit_input(NodeContext& node, size_t index) {
  const Value limit = decoded_if_weight(node.input(index));
  return limit.constant() && limit.rank() <= node.input(0).rank() ? scalar_if_uniform(limit)
                                                                  : limit;
}

/// Evenly spaced levels from one limit to another.
struct Levels {
  Value low;
  Value high;
  double last;  // the number of steps

  Value step() const { return (high - low) / scalar_like(low, last); }
  /// True if bytes can stand for them.
  bool suit_bytes() const {
    const auto is_positive = [](float x) { return std::isnormal(x) && x > 0; };
    return last <= 255 && low.type() == element::f32 && step().constant() &&
           product(step().shape()) != 0 && std::ranges::all_of(numbers_of(step()), is_positive);
  }
  /// The level that is zero, as u8, or an empty handle if none is.
  Value zero_point() const {
    // Limits in f32 miss it by 1e-5 of a step or so.
    constexpr float tolerance = 1e-3F;
    const Value exact = apply(UnaryKind::negate, low) / step();
    const Value nearest = cast(apply(UnaryKind::round, exact), element::u8);
    const auto is_small = [](float error) { return std::abs(error) < tolerance; };
    const bool is_level =
        std::ranges::all_of(numbers_of(cast(nearest, element::f32) - exact), is_small);
    return is_level ? scalar_if_uniform(nearest) : Value();
  }
};

// In the layer's own terms, which hold for limits in either order.
Value nearest_level(Value x, const Levels& levels) {
  const Value steps = (x - levels.low) / (levels.high - levels.low) * levels.last;
  const Value below = less_equal(x, min(levels.low, levels.high));
  const Value above = less(max(levels.low, levels.high), x);
  return select(below, scalar_like(x, 0),
                select(above, scalar_like(x, levels.last), apply(UnaryKind::round, steps)));
}

// A clip that leaves the lowest and the highest level alone changes no code.
Value without_needless_clip(Value x, const Levels& levels) {
  const auto* clip = x.op<ops::Unary>();
  if (clip == nullptr || clip->kind != UnaryKind::clip) return x;
  const Value margin = levels.step() * 0.25;
  const bool is_needless = clip->alpha <= std::ranges::min(numbers_of(levels.low + margin)) &&
                           clip->beta >= std::ranges::max(numbers_of(levels.high - margin));
  return is_needless ? x.input(0) : x;
}

Value to_bytes(Value x, const Levels& levels) {
  x = without_needless_clip(x, levels);
  if (levels.last < 255) x = min(x, levels.high);
  const Value step = levels.step(), zero_point = levels.zero_point();
  if (!zero_point) return codes_of(x - levels.low, step, cast(scalar_like(x, 0), element::u8));
  // The integer layer that makes `x` can absorb a factor for each channel, and then one rounding.
  if (step.rank() > 0 && !x.constant())
    return codes_of(x * (1 / step), scalar_like(x, 1), zero_point);
  return codes_of(x, step, zero_point);
}

Values lower_fake_quantize(NodeContext& node) {
  const Value x = decoded_if_weight(node.input(0));
  const auto count = node.get<int64_t>("levels");
  require(count > 1, "levels cannot be {}", count);
  const Levels in{limit_input(node, 1), limit_input(node, 2), static_cast<double>(count - 1)};
  const Levels out{limit_input(node, 3), limit_input(node, 4), in.last};
  if (!in.suit_bytes() || !out.suit_bytes()) return {nearest_level(x, in) * out.step() + out.low};

  const Value zero_point = out.zero_point();
  if (!zero_point) return {reals_of({to_bytes(x, in), out.step(), {}}) + out.low};
  const Value codes = to_bytes(x, in);
  // Products are quickest on weights that need no zero point.
  const bool is_centred = std::ranges::all_of(
      numbers_of(zero_point), [&](float level) { return level <= 128 && in.last - level <= 127; });
  if (!codes.constant() || !is_centred) return {reals_of({codes, out.step(), zero_point})};
  return {reals_of({cast(centered(codes, zero_point), element::i8), out.step(), {}})};
}

constexpr Lowering kPrecisionLayerTable[] = {
    {"Convert", lower_convert, Halves::kept},
    {"FakeConvert", lower_fake_convert},
    {"FakeQuantize", lower_fake_quantize},
    // These are nodes only where a port has another name or type than its tensor.
    {"Parameter", lower_convert, Halves::kept},
    {"Result", lower_convert, Halves::kept},
};

}  // namespace

extern constexpr Family kPrecisionLayers = kPrecisionLayerTable;

}  // namespace ferrule::onnx::openvino
