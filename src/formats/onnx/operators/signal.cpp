#include "ops/signal.hpp"

#include <numbers>

#include "formats/onnx/element_types.hpp"
#include "formats/onnx/operators/families.hpp"
#include "formats/onnx/operators/idioms.hpp"

namespace ferrule::onnx {
namespace {

// An integer of any type, as a vector of one element.
Value as_length(Value number) { return reshape(cast(number, element::i64), Shape{1}); }
Value as_f64(Value number) { return cast(number, element::f64); }

Values lower_dft(NodeContext& node) {
  const Value x = node.input(0), given = node.optional_input(1);
  int64_t axis = node.opset() < 20 ? node.integer("axis", 1) : -2;
  if (node.opset() >= 20 && node.optional_input(2)) {
    axis = constant_integers(as_length(node.input(2)), "the axis").front();
  }
  const ops::Fourier op{resolve_axis(axis, x.rank()), node.flag("inverse"), node.flag("onesided")};
  const Value present = length_of(x, op.axis);
  const Value implied = op.is_inverse && op.is_onesided ? (present - 1) * 2 : present;
  return {node.graph().add(op, {x, given ? as_length(given) : implied})};
}

Values lower_stft(NodeContext& node) {
  Value signal = node.input(0);
  const Value window = node.optional_input(2), given = node.optional_input(3);
  if (signal.rank() == 2) signal = unsqueeze(signal, {2});  // as PyTorch exports it
  require(signal.rank() == 3, "expected signals of rank 3, found {}", signal.shape());
  const Value length = given    ? as_length(given)
                       : window ? length_of(window, 0)
                                : length_of(signal, 1);
  Value frames =
      node.graph().add(ops::Frames{}, {signal, concat({length, as_length(node.input(1))}, 0)});
  if (window) {
    require(window.rank() == 1 && may_equal(window.shape()[0], frames.shape()[2]),
            "the window {} does not suit frames of {}", window.shape(), frames.shape()[2]);
    frames = frames * unsqueeze(reshape(window, length), {1});
  }
  const ops::Fourier op{.axis = 2, .is_onesided = node.flag("onesided", true)};
  return {node.graph().add(op, {frames, length})};
}

Value as_output_type(NodeContext& node, Value result) {
  constexpr int64_t onnx_float = 1;
  return cast(result, element_type(node.integer("output_datatype", onnx_float)));
}

// The sum of terms[k] cos(k angle), over one turn of the angle.
Values cosine_window(NodeContext& node, const std::vector<double>& terms) {
  const Value size = as_length(node.input(0));
  const Value turn = shifted(as_f64(size), node.flag("periodic", true) ? 0 : -1);
  const Value angles = as_f64(count_to(size)) * (2 * std::numbers::pi) / turn;
  Value sum = scalar_like(angles, terms[0]);
  for (size_t k = 1; k < terms.size(); ++k) {
    sum = sum + apply(UnaryKind::cos, angles * static_cast<double>(k)) * terms[k];
  }
  return {as_output_type(node, sum)};
}

Values lower_hann_window(NodeContext& node) { return cosine_window(node, {0.5, -0.5}); }
Values lower_blackman_window(NodeContext& node) { return cosine_window(node, {0.42, -0.5, 0.08}); }

Values lower_hamming_window(NodeContext& node) {
  if (node.opset() < 29) return cosine_window(node, {25.0 / 46, -21.0 / 46});
  return cosine_window(node, {node.real("alpha", 0.54F), -node.real("beta", 0.46F)});
}

// A triangle for each band, whose corners are evenly spaced in mel and then rounded down to bins.
Values lower_mel_weight_matrix(NodeContext& node) {
  const Value bands = as_length(node.input(0)), length = as_length(node.input(1));
  // The mel scale's constant factor cancels out.
  const auto mel_of = [&](size_t input) {
    return apply(UnaryKind::log1p, as_f64(as_scalar(node.input(input))) * (1.0 / 700));
  };
  const Value low = mel_of(3), step = (mel_of(4) - low) / as_f64(bands + 2);
  const auto corners = [&](double shift) {
    const Value hertz =
        apply(UnaryKind::expm1, (as_f64(count_to(bands)) + shift) * step + low) * 700;
    return apply(UnaryKind::floor, hertz * as_f64(length + 1) / as_f64(as_length(node.input(2))));
  };
  const Value left = corners(0), peak = corners(1), right = corners(2);
  const Value bins = unsqueeze(as_f64(count_to(length / scalar_like(length, 2) + 1)), {1});
  const Value one = scalar_like(bins, 1);
  const Value rise = (bins - peak) / max(peak - left, one),
              fall = (peak - bins) / max(right - peak, one);
  return {as_output_type(node, apply(ops::kRelu, min(rise, fall) + one))};
}

constexpr Lowering kSignalTable[] = {
    {"BlackmanWindow", lower_blackman_window},
    {"DFT", lower_dft},
    {"HammingWindow", lower_hamming_window},
    {"HannWindow", lower_hann_window},
    {"MelWeightMatrix", lower_mel_weight_matrix, Halves::kept},
    {"STFT", lower_stft},
};

}  // namespace

extern constexpr Family kSignalOperators = kSignalTable;

}  // namespace ferrule::onnx
