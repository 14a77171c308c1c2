#include "devices/cpu/convolution/prologue.hpp"

#include <algorithm>

#include "devices/cpu/steps/chain.hpp"

namespace ferrule::cpu {
namespace {

// Cheaper to compute for each reader than to write once and read back.
bool is_trivial(const Chain& chain) {
  const auto* op = std::get_if<ops::Unary>(&chain.links.front().op);
  return chain.links.size() == 1 && op != nullptr &&
         (op->kind == ops::Unary::Kind::clip || op->kind == ops::Unary::Kind::leaky_relu);
}

StridedLoop loop_over_pixels(std::span<const Operand> inputs, const Shape& shape) {
  std::vector<View> views;
  for (const Operand& input : inputs) views.push_back(input.view.broadcast(shape).sliced(1, 0, 1));
  return StridedLoop(views);
}

}  // namespace

ValueInfo PrefacedConv::infer(Inputs inputs) const {
  const ValueInfo data = chain.infer(inputs.first(chain_inputs));
  std::vector<const ValueInfo*> own{&data};
  for (size_t i = chain_inputs; i < inputs.size(); ++i) own.push_back(&inputs[i]);
  return conv.infer({own});
}

Value preface_convolution(Value root, const Uses& uses) {
  const auto* conv = root.op<Fused<ops::Conv>>();
  if (conv == nullptr || conv->main.groups != 1) return {};
  const auto& axes = conv->main.window.axes;
  if (axes.size() > 1 && axes != std::vector<ops::WindowAxis>(axes.size())) return {};
  const Value data = root.input(0);
  const auto* chain = data.op<Chain>();
  if (chain == nullptr || !(uses.is_single(data) || is_trivial(*chain))) return {};
  Values inputs = data.node().inputs;
  inputs.insert(inputs.end(), root.node().inputs.begin() + 1, root.node().inputs.end());
  return root.graph().add(PrefacedConv{*chain, data.node().inputs.size(), *conv}, inputs);
}

Prologue::Prologue(const Planning& planning, const PrefacedConv& op,
                   std::span<const Operand> inputs, const Layer& layer)
    : kernels_(planning.hardware.kernels),
      chain_(op.chain),
      operands_(chain_operands(planning, inputs, layer.input.shape(),
                               channels_last(layer.input.view.rank()))),
      channels_(layer.input.shape()[1]),
      pixels_(loop_over_pixels(operands_, layer.input.shape())) {
  const Shape& shape = layer.input.shape();
  for (size_t i = 0; i < operands_.size(); ++i) {
    repeats_[i] = operands_[i].view.broadcast(shape).strides[1] == 0;
  }
  row_ = {op.conv.main.window.resolve(shape).back(), element_count(std::span(shape).subspan(2)),
          channels_, element_count(std::span(layer.output_shape).subspan(2))};
}

int64_t Prologue::scratch_bytes(int64_t output_pixels) const {
  const int64_t images = ceil_div(output_pixels, row_.output_length) + 1;
  const int64_t pixels =
      (output_pixels + images) * row_.window.stride + images * row_.window.extent();
  return chain_scratch_bytes(chain_) + round_up(pixels * channels_, kLineFloats) * kFloatBytes;
}

const float* Prologue::run(const Frame& frame, Interval output_pixels, float* scratch) const {
  const auto input_pixel = [&](int64_t output_pixel, int64_t distance) {
    const auto [image, x] = std::div(output_pixel, row_.output_length);
    return image * row_.input_length +
           std::clamp<int64_t>(position_of(row_.window, x, 0) + distance, 0, row_.input_length);
  };
  const Interval read{input_pixel(output_pixels.begin, 0),
                      input_pixel(output_pixels.end - 1, row_.window.extent())};
  const Target first{scratch + chain_scratch_bytes(chain_) / kFloatBytes, channels_};
  Target next = first;
  pixels_.for_each_run(read, [&](const StridedLoop::Offsets& offsets, int64_t count) {
    std::array<Source, StridedLoop::kMaxOperands> inputs;
    for (size_t i = 0; i < operands_.size(); ++i) {
      inputs[i] = {frame.data(i) + offsets[i], pixels_.steps()[i], repeats_[i]};
    }
    run_chain(*kernels_, chain_, std::span(inputs).first(operands_.size()), next,
              {count, channels_}, scratch);
    next = next.at(count, 0);
  });
  return first.at(-read.begin, 0).data;
}

}  // namespace ferrule::cpu
