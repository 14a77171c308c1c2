#include "devices/cpu/products/destination.hpp"

#include <utility>

namespace ferrule::cpu {
namespace {

bool is_clip(const std::optional<ops::Unary>& activation) {
  return activation && activation->kind == ops::Unary::Kind::clip;
}

// None unless the view is evenly spaced rows of adjacent channels.
std::optional<int64_t> row_stride_of(const View& view, const Axes& order) {
  const int64_t channels = view.shape[order.back()];
  if (view.is_dense(order)) return channels;
  const auto rows = view.transposed(order).reshaped({view.size() / channels, channels});
  return rows && rows->strides[1] == 1 ? std::optional(rows->strides[0]) : std::nullopt;
}

}  // namespace

Chain take_residual(Epilogue& epilogue) {
  Chain rest{{{epilogue.residual_op(), {0, 1}}}};
  if (std::exchange(epilogue.residual, Epilogue::Residual::none) ==
          Epilogue::Residual::before_activation &&
      epilogue.activation) {
    rest.links.push_back({*std::exchange(epilogue.activation, {}), {2}});
  }
  return rest;
}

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
  if (epilogue.factors != nullptr)
    kernels.scale_columns(output, block, epilogue.factors, epilogue.terms);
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
    : steps_(planning.steps), epilogue_(layer.epilogue), flops_(layer.flops) {
  operands_.reserve(1 + epilogue_.input_count());
  const bool joins_channels = layer.place && layer.place->axis == order.back();
  operands_.push_back(steps_.allocate(element::f32, layer.output_shape, order,
                                      joins_channels ? layer.place : std::nullopt));
  output_stride_ = row_stride_of(operands_.front().view, order).value();
  if (layer.bias) operands_.push_back(*layer.bias);
  if (!layer.residual) return;
  const std::optional<int64_t> stride = row_stride_of(layer.residual->view, order);
  operands_.push_back(stride ? *layer.residual : steps_.in_order(*layer.residual, order));
  residual_stride_ = stride.value_or(layer.output_shape[order.back()]);
}

}  // namespace ferrule::cpu
