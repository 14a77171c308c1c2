#include "formats/onnx/openvino/operands.hpp"
#include "ops/signal.hpp"

namespace ferrule::onnx::openvino {
namespace {

// Along each axis in turn. Only the last one that is named has a real side.
template <bool kIsInverse, bool kIsReal>
Values fourier(NodeContext& node) {
  Value x = node.input(0);
  if (kIsReal && !kIsInverse) x = unsqueeze(x, {x.rank()});
  const Axes axes = axes_input(node, 1, x.rank() - 1);
  const int64_t count = std::ssize(axes);
  for (int64_t turn = 0; turn < count; ++turn) {
    const int64_t i = kIsInverse ? turn : count - 1 - turn;
    const ops::Fourier op{axes[i], kIsInverse, kIsReal && i == count - 1};
    Value length = length_of(x, op.axis);
    if (op.is_inverse && op.is_onesided) length = (length - 1) * 2;
    if (node.optional_input(2)) {
      const Value given = pick(list_input(node, 2), {i});
      length = select(less(given, scalar_like(given, 0)), length, given);
    }
    x = node.graph().add(op, {x, length});
  }
  return {kIsReal && kIsInverse ? squeeze(x, {x.rank() - 1}) : x};
}

// A short window lies in the middle of its frame.
Values lower_stft(NodeContext& node) {
  const Value signal = node.input(0), window = node.input(1), size = list_input(node, 2);
  const bool has_batch = signal.rank() == 2;
  const Value spare = size - length_of(window, 0), before = spare / scalar_like(spare, 2);
  const Value whole_window = Delegate("Pad")({window, concat({before, spare - before}, 0)});
  Value frames = Delegate("STFT")(
      {has_batch ? signal : unsqueeze(signal, {0}), list_input(node, 3), whole_window, size});
  if (node.flag("transpose_frames")) frames = transpose(frames, {0, 2, 1, 3});
  return {has_batch ? frames : squeeze(frames, {0})};
}

constexpr Lowering kSpectralLayerTable[] = {
    {"DFT", fourier<false, false>}, {"IDFT", fourier<true, false>}, {"IRDFT", fourier<true, true>},
    {"RDFT", fourier<false, true>}, {"STFT", lower_stft},
};

}  // namespace

extern constexpr Family kSpectralLayers = kSpectralLayerTable;

}  // namespace ferrule::onnx::openvino
