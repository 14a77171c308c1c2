#include "devices/cpu/convolution/sliding.hpp"

#include <algorithm>

#include "devices/cpu/products/packing.hpp"

namespace ferrule::cpu {
namespace {

// A kernel takes this many rows at a time. Its first is the only one that rereads much of its
// input.
constexpr int64_t kRowsAtOnce = 8;
// Four strips of the kernel.
constexpr int64_t kLeastSlidingPixels = 28;

const ops::Window& window_of(const Op& op) {
  const auto* pool = op.as<ops::Pool>();
  return pool != nullptr ? pool->window : op.as<Fused<ops::Conv>>()->main.window;
}

}  // namespace

std::vector<float> average_factors(const Sliding::Axis& axis, bool counts_padding) {
  const ops::WindowAxis& window = axis.window;
  const Interval counted = counts_padding
                               ? Interval{-window.pad_begin, axis.input_length + window.pad_end}
                               : Interval{0, axis.input_length};
  std::vector<float> factors(axis.output_length);
  for (int64_t output = 0; output < axis.output_length; ++output) {
    Interval taps{0, window.size};
    while (taps.size() > 0 && position_of(window, output, taps.begin) < counted.begin) ++taps.begin;
    while (taps.size() > 0 && position_of(window, output, taps.end - 1) >= counted.end) --taps.end;
    factors[output] = 1 / static_cast<float>(taps.size());
  }
  return factors;
}

Sliding::Sliding(const View& input, const std::vector<ops::WindowAxis>& window, const Shape& output)
    : images(input.shape[0]), planes{input.strides[0]}, channels(input.shape[1]) {
  const auto axis = [&](size_t i) {
    return Axis{window[i], input.shape[i + 2], input.strides[i + 2], output[i + 2]};
  };
  if (window.size() == 3) planes.depth = axis(0);
  if (window.size() >= 2) vertical = axis(window.size() - 2);
  horizontal = axis(window.size() - 1);
}

WindowLayer::WindowLayer(const Planning& planning, const Op& op, const Layer& layer,
                         const View& input)
    : kernels_(planning.hardware.kernels),
      sliding_(input, window_of(op).resolve(input.shape), layer.output_shape) {
  const auto* pool = op.as<ops::Pool>();
  if (pool == nullptr) {
    group_size_ = layer.weights.shape()[1];
  } else if (pool->kind != ops::Pool::Kind::max) {
    const bool counts_padding = pool->kind == ops::Pool::Kind::average_with_padding;
    const std::vector<float> by_y = average_factors(sliding_.vertical, counts_padding);
    for (const float by_z : average_factors(sliding_.planes.depth, counts_padding)) {
      for (const float factor : by_y) row_factors_.push_back(by_z * factor);
    }
    column_factors_ = average_factors(sliding_.horizontal, counts_padding);
  }
}

std::optional<Operand> WindowLayer::plan_weights(const Planning& planning,
                                                 const Layer& layer) const {
  if (group_size_ == 0) return std::nullopt;
  const int64_t last = std::ssize(layer.weights.shape()) - 1;
  const Axes order = ending_with(0, ending_with(last, channels_last(last + 1)));
  return Packing(planning, layer.weights.view.transposed(order), 0, kernels_->lanes)
      .plan(planning, layer.weights);
}

int64_t WindowLayer::scratch_bytes() const {
  return kRowsAtOnce * sliding_.rows_of_taps() * int64_t{sizeof(float*)};
}

int64_t WindowLayer::cycles_for(const Hardware& hardware, int64_t pixels) const {
  const int64_t outputs = pixels * round_up(sliding_.channels, kernels_->lanes);
  return hardware.cycles_to_multiply_add(outputs * sliding_.taps() *
                                         std::max<int64_t>(group_size_, 1)) +
         Hardware::cycles_to_stream(outputs);
}

void WindowLayer::run(const Block& block, Input input, const float* weights,
                      const Destination& destination, float* scratch, float* totals) const {
  const Sliding::Axis& horizontal = sliding_.horizontal;
  auto* const table = reinterpret_cast<const float**>(scratch);
  SlidingRows rows{.inputs = table,
                   .height = sliding_.rows_of_taps(),
                   .input_width = horizontal.input_length,
                   .input_pixel_stride = horizontal.input_stride,
                   .window = horizontal.window,
                   .extent = {block.pixels.size(), block.channels.size()},
                   .output_row_stride = horizontal.output_length * destination.output.stride};
  rows.window.pad_begin -= block.pixels.begin * rows.window.stride;

  // Windows that share no rows stream better one row at a time.
  const ops::WindowAxis& down = sliding_.vertical.window;
  const int64_t at_once = down.extent() > down.stride ? kRowsAtOnce : 1;
  for (int64_t first = block.rows.begin; first < block.rows.end; first += at_once) {
    rows.count = std::min(at_once, block.rows.end - first);
    const float** entry = table;
    for (int64_t y = first; y < first + rows.count; ++y) {
      sliding_.for_each_row_of_taps(block.plane, y, [&](int64_t offset, bool is_inside) {
        *entry++ = is_inside ? input.at(offset) : nullptr;
      });
    }
    const Destination here =
        destination.at((first - block.rows.begin) * horizontal.output_length, 0);
    rows.output = here.output;
    if (group_size_ > 0) {
      convolve(rows, weights + block.channels.begin * group_size_ * sliding_.taps(), here, totals);
    } else if (row_factors_.empty()) {
      kernels_->images().max_pool(rows);
    } else {
      const int64_t z = block.plane % sliding_.planes.depth.output_length;
      kernels_->images().average_pool(rows,
                                      {&row_factors_[z * sliding_.vertical.output_length + first],
                                       &column_factors_[block.pixels.begin]});
    }
  }
}

void WindowLayer::convolve(const SlidingRows& rows, const float* weights, Destination destination,
                           float* totals) const {
  std::optional<ops::Unary>& activation = destination.epilogue.activation;
  const bool is_in_registers =
      destination.addend().data == nullptr && DepthwiseFilter::applies(activation);
  kernels_->images().depthwise(
      rows, {weights, group_size_, destination.bias,
             is_in_registers ? std::exchange(activation, {}) : std::nullopt, totals});
  // Several rows are whole ones.
  const Extent block{rows.count * rows.extent.rows, rows.extent.columns};
  destination.add_and_bound(*kernels_, block);
  destination.finish(*kernels_, block);
}

Operand plan_window_layer(const Planning& planning, const Op& op, const Layer& layer) {
  std::vector operands{planning.with_innermost(layer.input, 1)};
  const WindowLayer window(planning, op, layer, operands[0].view);
  const std::optional<Operand> weights = window.plan_weights(planning, layer);
  if (weights) operands.push_back(*weights);

  // Tasks take whole rows, or parts of rows where there are too few.
  const Sliding& sliding = window.sliding();
  const int64_t width = sliding.horizontal.output_length, height = sliding.vertical.output_length;
  const int64_t wanted = planning.tasks_for(window.cycles_for(planning.hardware, sliding.pixels()));
  const int64_t parts =
      std::clamp<int64_t>(wanted / sliding.rows(), 1, ceil_div(width, kLeastSlidingPixels));
  const int64_t pieces = sliding.rows() * parts, tasks = std::min(wanted, pieces);

  const auto run = [=](const Frame& frame, const Destination& destination) {
    frame.team.for_each(tasks, [&](int64_t task, int thread) {
      const Interval own = even_part(pieces, tasks, task);
      for (int64_t piece = own.begin, count = 0; piece < own.end; piece += count) {
        const auto [row, part] = std::div(piece, parts);
        const auto [plane, y] = std::div(row, height);
        count = parts > 1 ? 1 : std::min(own.end - piece, height - y);
        const Interval pixels = even_part(width, parts, part, kLeastSlidingPixels);
        window.run({plane, {y, y + count}, pixels, {0, window.sliding().channels}}, {frame.data(0)},
                   frame.data(1), destination.at(row * width + pixels.begin, 0),
                   frame.scratch(thread));
      }
    });
  };
  return LayerOutput(planning, layer, channels_last(layer.output_shape.size()))
      .add_step(weights ? "depthwise" : "pool", operands, run, window.scratch_bytes());
}

}  // namespace ferrule::cpu
