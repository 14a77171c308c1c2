// Pools that a window over channels-last pixels would serve badly.
#include <algorithm>
#include <utility>

#include "devices/cpu/planners.hpp"
#include "ops/reduction.hpp"

namespace ferrule::cpu {
namespace {

bool covers_everything(std::span<const ops::WindowAxis> window, const Shape& input) {
  return std::ranges::equal(window, std::span(input).subspan(2), [](auto axis, int64_t length) {
    return axis.size == length && axis.dilation == 1 && axis.pad_begin == 0 && axis.pad_end == 0;
  });
}

Operand plan_global_pool(const Planning& planning, const ops::Pool& pool, const NodeTask& node) {
  const Axes all = all_axes(node.inputs[0].view.rank()), axes(all.begin() + 2, all.end());
  if (pool.kind != ops::Pool::Kind::max) return plan_sum(planning, node.inputs[0], axes, true);
  const Op maximum = ops::Reduce{ops::Reduce::Kind::max, axes};
  return plan_reduction(planning, {maximum, node.infos, node.inputs, node.outputs}).front();
}

// Few channels would leave most of a vector idle. So a row's pixels take the channels' part, the
// rows take the pixels', and the taps along a row become rows that are one element apart.
Operand plan_planar_pool(const Planning& planning, const ops::Pool& pool,
                         std::vector<ops::WindowAxis> window, const Layer& layer) {
  const size_t rank = layer.input.view.rank();
  ops::WindowAxis across = window.back();
  Shape pads(2 * rank);
  pads[rank - 1] = std::exchange(across.pad_begin, 0);
  pads.back() = std::exchange(across.pad_end, 0);
  const float filler = pool.kind == ops::Pool::Kind::max ? -ops::kInfinity : 0;
  const Operand padded =
      plan_pad(planning, layer.input, pads,
               planning.steps.constant(make_tensor<float>({}, {filler})), all_axes(rank));

  // Sequences are the rows of one plane.
  const Shape &from = padded.shape(), &to = layer.output_shape;
  const bool is_image = rank == 4;
  const int64_t planes = is_image ? from[0] * from[1] : 1, width = from.back();
  const int64_t height = padded.view.size() / planes / width;
  const View turned{{planes, to.back(), across.extent(), height}, {height * width, 1, 1, width}};
  const Op turned_pool = ops::Pool{pool.kind, {{across, is_image ? window[0] : ops::WindowAxis()}}};
  const Layer turned_layer{.input = padded.with(turned),
                           .output_shape = {planes, to.back(), 1, is_image ? to[2] : height}};
  return plan_window_layer(planning, turned_pool, turned_layer).with(View::dense(to));
}

}  // namespace

Operand plan_pool(const Planning& planning, const ops::Pool& pool, const NodeTask& node) {
  const Layer layer{
      .input = node.inputs[0], .output_shape = node.output_shape(), .place = node.place};
  const Shape& shape = layer.input.shape();
  const std::vector<ops::WindowAxis> window = pool.window.resolve(shape);
  if (covers_everything(window, shape)) return plan_global_pool(planning, pool, node);

  const ops::WindowAxis& across = window.back();
  const int64_t lanes = planning.hardware.kernels->lanes;
  const bool may_pad =
      pool.kind != ops::Pool::Kind::average || (across.pad_begin == 0 && across.pad_end == 0);
  if (window.size() <= 2 && across.stride == 1 && may_pad && 2 * shape[1] <= lanes &&
      layer.output_shape.back() >= lanes) {
    return plan_planar_pool(planning, pool, window, layer);
  }
  return plan_window_layer(planning, node.op, layer);
}

}  // namespace ferrule::cpu
