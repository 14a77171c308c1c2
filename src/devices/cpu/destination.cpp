#include "devices/cpu/destination.hpp"

namespace ferrule::cpu {
namespace {

bool is_clip(const std::optional<ops::Unary>& activation) {
  return activation && activation->kind == ops::Unary::Kind::clip;
}

}  // namespace

Bounds Destination::bounds() const {
  const std::optional<ops::Unary>& activation = epilogue.activation;
  return is_clip(activation) ? Bounds{activation->alpha, activation->beta} : Bounds();
}

void Destination::add_and_bound(const Kernels& kernels, Extent block) const {
  if (addend().data != nullptr) {
    kernels.binary({ops::Binary::Kind::add}, output, residual, output, block);
  }
  if (is_clip(epilogue.activation)) kernels.unary(*epilogue.activation, output, output, block);
}

void Destination::finish(const Kernels& kernels, Extent block) const {
  if (epilogue.activation && !is_clip(epilogue.activation)) {
    kernels.unary(*epilogue.activation, output, output, block);
  }
  if (epilogue.residual >= Epilogue::Residual::after_activation) {
    kernels.binary(epilogue.residual_op(), output, residual, output, block);
  }
}

void Destination::apply_epilogue(const Kernels& kernels, Extent block) const {
  if (bias != nullptr) kernels.binary({ops::Binary::Kind::add}, output, {bias, 0}, output, block);
  add_and_bound(kernels, block);
  finish(kernels, block);
}

LayerOutput::LayerOutput(const Planning& planning, const Layer& layer, const Axes& order)
    : steps_(planning.steps),
      epilogue_(layer.epilogue),
      channels_(layer.output_shape[order.back()]),
      flops_(layer.flops) {
  operands_.reserve(1 + epilogue_.input_count());
  operands_.push_back(planning.allocate(View::dense(layer.output_shape, order)));
  if (layer.bias) operands_.push_back(*layer.bias);
  if (layer.residual) operands_.push_back(steps_.in_order(*layer.residual, order));
}

}  // namespace ferrule::cpu
