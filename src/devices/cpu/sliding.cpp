// Depthwise convolution and pooling: windows that keep each channel to itself.
#include "devices/cpu/sliding.hpp"

#include <algorithm>

namespace ferrule::cpu {
namespace {

/// The output, cut into tasks: whole rows, or parts of rows where there are too few.
class RowTasks {
 public:
  /// A part of an output row, ready for a kernel but for its `output`.
  struct Piece {
    SlidingRow row;
    int64_t z;
    int64_t y;
    int64_t x;
    int64_t first_pixel;
    int64_t first_row_of_taps;
  };

  /// In a volume, rows of padding can lie between two rows of taps. They are left out, unless
  /// `zeros` is the size of a row of zeros to stand for them.
  RowTasks(const Planning& planning, const Sliding& sliding, int64_t zeros = 0)
      : sliding_(sliding), zeros_(zeros) {
    const int64_t outputs = sliding.pixels() * sliding.channels;
    const int64_t wanted =
        planning.tasks_for(planning.hardware.cycles_to_multiply_add(2 * outputs * sliding.taps()) +
                           Hardware::cycles_to_stream(outputs));
    parts_per_row_ = std::clamp<int64_t>(wanted / sliding.rows(), 1,
                                         ceil_div(sliding.horizontal.output_length, kLeastPixels));
    count_ = std::min(wanted, sliding.rows() * parts_per_row_);
  }

  int64_t scratch_bytes() const { return sliding_.rows_of_taps() * int64_t{sizeof(float*)}; }

  /// The input is the frame's first operand.
  void for_each_piece(const Frame& frame, const auto& body) const {
    frame.team.for_each(count_, [&](int64_t task, int thread) {
      const Interval pieces = even_part(sliding_.rows() * parts_per_row_, count_, task);
      for (int64_t index = pieces.begin; index < pieces.end; ++index) {
        body(piece(index, frame.data(0), frame.scratch<const float*>(thread)));
      }
    });
  }

 private:
  static constexpr int64_t kLeastPixels = 28;  // four strips of the depthwise kernel

  Piece piece(int64_t index, const float* input, const float** table) const {
    const Sliding::Axis& horizontal = sliding_.horizontal;
    const auto [row, part] = std::div(index, parts_per_row_);
    const auto [plane, y] = std::div(row, sliding_.vertical.output_length);
    const Interval pixels = even_part(horizontal.output_length, parts_per_row_, part, kLeastPixels);
    int64_t tap = 0, first_tap = 0, count = 0;
    sliding_.for_each_row_of_taps(plane, y, [&](int64_t offset, bool is_inside) {
      if (is_inside) {
        if (count == 0) first_tap = tap;
        while (!zeros_.empty() && first_tap + count < tap) table[count++] = zeros_.data();
        table[count++] = input + offset;
      }
      ++tap;
    });
    ops::WindowAxis window = horizontal.window;
    window.pad_begin -= pixels.begin * window.stride;
    return {{table,
             count,
             horizontal.input_length,
             horizontal.input_stride,
             window,
             {pixels.size(), sliding_.channels}},
            plane % sliding_.planes.depth.output_length,
            y,
            pixels.begin,
            row * horizontal.output_length + pixels.begin,
            first_tap};
  }

  Sliding sliding_;
  std::vector<float> zeros_;
  int64_t parts_per_row_;
  int64_t count_;
};

// For each output position, one over the number of taps that its average counts.
std::vector<float> average_factors(const Sliding::Axis& axis, bool counts_padding) {
  const ops::WindowAxis& window = axis.window;
  const Interval counted = counts_padding
                               ? Interval{-window.pad_begin, axis.input_length + window.pad_end}
                               : Interval{0, axis.input_length};
  std::vector<float> factors(axis.output_length);
  for (int64_t output = 0; output < axis.output_length; ++output) {
    factors[output] = 1 / static_cast<float>(taps_within(window, output, counted).size());
  }
  return factors;
}

}  // namespace

Sliding::Sliding(const View& input, const std::vector<ops::WindowAxis>& window, const Shape& output)
    : images(input.shape[0]), planes{input.strides[0]}, channels(input.shape[1]) {
  const auto axis = [&](size_t i) {
    return Axis{window[i], input.shape[i + 2], input.strides[i + 2], output[i + 2]};
  };
  if (window.size() == 3) planes.depth = axis(0);
  if (window.size() >= 2) vertical = axis(window.size() - 2);
  horizontal = axis(window.size() - 1);
}

Operand depthwise_weights(const Planning& planning, const Layer& layer) {
  const int64_t last = std::ssize(layer.weights.shape()) - 1;
  return planning.steps.in_order(layer.weights,
                                 ending_with(0, ending_with(last, channels_last(last + 1))));
}

void convolve_depthwise(const Kernels& kernels, SlidingRow row, const float* weights,
                        int64_t group_size, int64_t first_tap, const Destination& destination) {
  const bool has_addend = destination.addend().data != nullptr;
  row.output = destination.output;
  kernels.depthwise(
      row, {weights + first_tap * group_size * row.window.size * row.extent.columns, group_size,
            destination.bias, has_addend ? Bounds() : destination.bounds()});
  if (has_addend) destination.add_and_bound(kernels, row.extent);
  destination.finish(kernels, row.extent);
}

Operand plan_depthwise(const Planning& planning, const ops::Conv& conv, const Layer& layer) {
  const bool is_volume = conv.window.axes.size() == 3;
  const Operand input = is_volume ? planning.steps.in_order(layer.input, channels_last(5))
                                  : planning.with_innermost(layer.input, 1);
  const Operand weights = depthwise_weights(planning, layer);
  const RowTasks tasks(planning,
                       {input.view, conv.window.resolve(input.shape()), layer.output_shape},
                       is_volume ? input.shape()[1] * input.shape()[4] : 0);
  const auto run = [tasks, kernels = planning.hardware.kernels, group_size = weights.shape()[1]](
                       const Frame& frame, const Destination& destination) {
    tasks.for_each_piece(frame, [&](const RowTasks::Piece& piece) {
      convolve_depthwise(*kernels, piece.row, frame.data(1), group_size, piece.first_row_of_taps,
                         destination.at(piece.first_pixel, 0));
    });
  };
  return LayerOutput(planning, layer, channels_last(input.view.rank()))
      .add_step("depthwise", {input, weights}, run, tasks.scratch_bytes());
}

Operand plan_pool(const Planning& planning, const ops::Pool& pool, const NodeTask& node) {
  const Kernels* kernels = planning.hardware.kernels;
  const Shape shape = node.output_shape();
  const Operand input = planning.with_innermost(node.inputs[0], 1);
  Operand output = planning.allocate(View::dense(shape, channels_last(shape.size())));
  const Sliding sliding(input.view, pool.window.resolve(input.shape()), shape);
  const RowTasks tasks(planning, sliding);
  const bool counts_padding = pool.kind == ops::Pool::Kind::average_with_padding;

  const auto run = [=, is_max = pool.kind == ops::Pool::Kind::max,
                    by_z = average_factors(sliding.planes.depth, counts_padding),
                    by_y = average_factors(sliding.vertical, counts_padding),
                    by_x =
                        average_factors(sliding.horizontal, counts_padding)](const Frame& frame) {
    tasks.for_each_piece(frame, [&](RowTasks::Piece piece) {
      piece.row.output = Target{frame.data(1), sliding.channels}.at(piece.first_pixel, 0);
      is_max ? kernels->max_pool(piece.row)
             : kernels->sum_pool(piece.row, by_x.data() + piece.x, by_z[piece.z] * by_y[piece.y]);
    });
  };
  planning.steps.add_step("pool", {input, output}, run, tasks.scratch_bytes());
  return output;
}

}  // namespace ferrule::cpu
