// Convolution as a product: a row for each output pixel, made of pointers to the pixels under its
// taps.
#include "devices/cpu/product.hpp"
#include "devices/cpu/sliding.hpp"

namespace ferrule::cpu {
namespace {

// With fewer channels than this, such as an image's three, a tap is too short a segment to keep the
// tile kernel busy.
constexpr int64_t kLeastSegmentDepth = 16;

// Fills `table` with the starts of these pixels' taps. Those in the padding point to `zeros`.
void point_to_taps(const Sliding& sliding, const float* input, const float* zeros, Interval pixels,
                   const float** table) {
  const Sliding::Axis& vertical = sliding.vertical;
  const Sliding::Axis& horizontal = sliding.horizontal;
  const int64_t step = horizontal.window.stride * horizontal.input_stride;
  for (int64_t pixel = pixels.begin; pixel < pixels.end;) {
    const auto [row, first_x] = std::div(pixel, horizontal.output_length);
    const auto [image, y] = std::div(row, vertical.output_length);
    const int64_t count = std::min(horizontal.output_length - first_x, pixels.end - pixel);
    const Interval rows_inside = vertical.taps_inside(y);
    const float** entries = table + (pixel - pixels.begin);
    for (int64_t tap_y = 0; tap_y < vertical.window.size; ++tap_y) {
      const bool is_inside = tap_y >= rows_inside.begin && tap_y < rows_inside.end;
      const uint64_t width = is_inside ? horizontal.input_length : 0;
      for (int64_t tap_x = 0; tap_x < horizontal.window.size; ++tap_x, entries += pixels.size()) {
        int64_t x = position_of(horizontal.window, first_x, tap_x);
        int64_t offset = image * sliding.image_stride + vertical.offset_of(y, tap_y) +
                         x * horizontal.input_stride;
        for (int64_t i = 0; i < count; ++i, x += horizontal.window.stride, offset += step) {
          entries[i] = static_cast<uint64_t>(x) < width ? input + offset : zeros;
        }
      }
    }
    pixel += count;
  }
}

// A channels-last copy with the horizontal padding in it, so that a row of taps is one segment.
Operand with_horizontal_padding(const Planning& planning, const Operand& input,
                                ops::WindowAxis& window) {
  const size_t rank = input.view.rank();
  if (window.pad_begin == 0 && window.pad_end == 0) {
    return planning.steps.in_order(input, channels_last(rank));
  }
  std::vector<int64_t> pads(2 * rank);
  pads[rank - 1] = std::exchange(window.pad_begin, 0);
  pads.back() = std::exchange(window.pad_end, 0);
  const Operand zero = planning.steps.constant(make_tensor<float>({}, {0}));
  return plan_pad(planning, input, pads, zero, channels_last(rank));
}

// [groups, taps..., input channels, output channels] of [all output channels, input channels,
// taps...].
View as_matrices(const View& filters, int64_t groups) {
  View grouped = filters;
  grouped.shape[0] /= groups;
  grouped.shape.insert(grouped.shape.begin(), groups);
  grouped.strides.insert(grouped.strides.begin(), filters.strides[0] * grouped.shape[1]);
  return grouped.transposed(ending_with(1, ending_with(2, all_axes(grouped.rank()))));
}

}  // namespace

Operand plan_direct_convolution(const Planning& planning, const ops::Conv& conv,
                                const Layer& layer) {
  const Hardware hardware = planning.hardware;
  const int64_t channels = layer.input.shape()[1] / conv.groups;
  const int64_t columns = layer.output_shape[1] / conv.groups;
  std::vector<ops::WindowAxis> window = conv.window.resolve(layer.input.shape());
  ops::WindowAxis& across = window.back();

  const bool joins_taps =
      channels < kLeastSegmentDepth && conv.groups == 1 && across.size > 1 && across.dilation == 1;
  const Operand input = joins_taps ? with_horizontal_padding(planning, layer.input, across)
                                   : planning.with_innermost(layer.input, 1);
  const int64_t segment_depth = joins_taps ? channels * std::exchange(across.size, 1) : channels;
  const Sliding sliding(input.view, window, layer.output_shape);
  const int64_t depth = sliding.taps() * segment_depth;

  const Operand packed =
      plan_packing(planning, layer.weights, as_matrices(layer.weights.view, conv.groups), 1);
  const int64_t group_size = packed_size(depth, columns, *hardware.kernels);
  const ProductTasks tasks(planning, {conv.groups, sliding.pixels(), depth, columns, channels});

  const auto run = [=, zeros = std::vector<float>(segment_depth)](const Frame& frame,
                                                                  const Destination& destination) {
    frame.team.for_each(tasks.count(), [&](int64_t index, int thread) {
      const auto [group, pixels, own_columns] = tasks[index];
      auto* const table = frame.scratch<const float*>(thread);
      point_to_taps(sliding, frame.data(0) + group * channels, zeros.data(), pixels, table);
      multiply(hardware, {table, pixels.size(), sliding.taps(), segment_depth},
               {frame.data(1) + group * group_size, depth, columns}, own_columns,
               destination.at(pixels.begin, group * columns));
    });
  };
  return LayerOutput(planning, layer, channels_last(input.view.rank()))
      .add_step("direct", {input, packed}, run,
                tasks.most_rows() * sliding.taps() * int64_t{sizeof(float*)});
}

}  // namespace ferrule::cpu
