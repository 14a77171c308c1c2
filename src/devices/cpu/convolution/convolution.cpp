#include "devices/cpu/convolution/convolution.hpp"

#include <algorithm>
#include <utility>

#include "runtime/layouts.hpp"

namespace ferrule::cpu {
namespace {

// With fewer channels than this, such as an image's three, a tap is too short a segment to keep the
// tile kernel busy.
constexpr int64_t kLeastSegmentDepth = 16;

// A channels-last copy with the horizontal padding in it, so that a row of taps is one segment.
Operand with_horizontal_padding(const Planning& planning, const Operand& input,
                                ops::WindowAxis& window) {
  const size_t rank = input.view.rank();
  if (window.pad_begin == 0 && window.pad_end == 0) {
    return planning.steps.in_order(input, channels_last(rank));
  }
  Shape pads(2 * rank);
  pads[rank - 1] = std::exchange(window.pad_begin, 0);
  pads.back() = std::exchange(window.pad_end, 0);
  const Operand zero = planning.steps.constant(make_tensor<float>({}, {0}));
  return plan_pad(planning, input, pads, zero, channels_last(rank));
}

// The share of an axis's taps that are not in the padding, counting `margin` more outputs for each.
double share_inside(const Sliding::Axis& axis, int64_t margin) {
  int64_t inside = 0;
  for (int64_t tap = 0; tap < axis.window.size; ++tap) {
    const auto outputs_before = [&](int64_t input) {
      const int64_t distance = std::max<int64_t>(input - position_of(axis.window, 0, tap), 0);
      return std::min(ceil_div(distance, axis.window.stride), axis.output_length);
    };
    const int64_t outputs = outputs_before(axis.input_length) - outputs_before(0);
    if (outputs > 0) inside += std::min(outputs + margin, axis.output_length);
  }
  return static_cast<double>(inside) / static_cast<double>(axis.window.size * axis.output_length);
}

// Only plain tiles leave out taps in the padding. A wide dilation on a small image has little else.
bool gains_more_from_padding(const Hardware& hardware, const Patches& patches, int64_t filters) {
  const auto cycles = [&](Arithmetic arithmetic) {
    return static_cast<double>(cycles_for_row(hardware, arithmetic, patches.depth(), filters));
  };
  const Sliding& sliding = patches.sliding();
  const double share =
      share_inside(sliding.vertical, 0) * share_inside(sliding.horizontal, kTileRows - 1);
  return !patches.is_planar() && share * cycles(Arithmetic::f32) <
                                     cycles(choose_arithmetic(hardware, patches.depth(), filters));
}

}  // namespace

bool are_few(const Hardware& hardware, const Operand& filters, int64_t groups) {
  const Shape& shape = filters.shape();
  return groups == 1 && hardware.prefers_dot_products(shape[0], shape[1]);
}

View matrices_of_filters(const View& filters, int64_t groups) {
  Shape shape = filters.shape;
  shape[0] /= groups;
  shape.insert(shape.begin(), groups);
  // From [groups, filters, channels, taps...] to [groups, taps..., channels, filters].
  const Axes order = ending_with(1, ending_with(2, all_axes(shape.size())));
  return filters.reshaped(shape).value().transposed(order);
}

Multiplier multiplier_for_filters(const Planning& planning, const Operand& filters, int64_t groups,
                                  bool has_dense_weights, bool goes_by_columns) {
  const View matrices = matrices_of_filters(filters.view, groups);
  Axes order = all_axes(matrices.rank());
  if (goes_by_columns) std::rotate(order.begin() + 1, order.end() - 3, order.end() - 2);
  return {planning, filters, matrices.transposed(order), 1, has_dense_weights};
}

template <class T>
void point_at_patches(const Sliding& sliding, const T* input, const T* padding, Interval pixels,
                      const T** table) {
  const Sliding::Axis& vertical = sliding.vertical;
  const Sliding::Axis horizontal = sliding.horizontal;
  const ops::WindowAxis& window = horizontal.window;
  const int64_t step = window.stride * horizontal.input_stride;
  for (int64_t pixel = pixels.begin; pixel < pixels.end;) {
    const int64_t row = pixel / horizontal.output_length,
                  first_x = pixel % horizontal.output_length;
    const auto [plane, y] = std::div(row, vertical.output_length);
    const int64_t count = std::min(horizontal.output_length - first_x, pixels.end - pixel);
    const T** entries = table + (pixel - pixels.begin);
    sliding.for_each_row_of_taps(plane, y, [&](int64_t row_offset, bool is_inside) {
      const int64_t width = is_inside ? horizontal.input_length : 0;
      for (int64_t tap_x = 0; tap_x < window.size; ++tap_x, entries += pixels.size()) {
        const auto x_of = [&](int64_t i) { return position_of(window, first_x + i, tap_x); };
        int64_t begin = 0, end = count;
        while (begin < end && x_of(begin) < 0) entries[begin++] = padding;
        while (begin < end && x_of(end - 1) >= width) entries[--end] = padding;
        int64_t offset = row_offset + x_of(begin) * horizontal.input_stride;
#pragma GCC unroll 8  // this loop can be a third of a narrow layer
        for (int64_t i = begin; i < end; ++i, offset += step) entries[i] = input + offset;
      }
    });
    pixel += count;
  }
}

template void point_at_patches(const Sliding&, const uint8_t*, const uint8_t*, Interval,
                               const uint8_t**);

Rows Patches::rows(const float* input, Interval pixels, const float** table) const {
  if (planes_) return interleaved_rows(input, pixels, table);
  point_at_patches(sliding_, input, zeros_.data(), pixels, table);
  return {table, pixels.size(), sliding_.taps(), tap_depth_, 0, zeros_.data()};
}

DirectConvolution::DirectConvolution(const Planning& planning, Patches patches,
                                     const Operand& filters, int64_t groups, bool has_dense_weights)
    : kernels_(planning.hardware.kernels),
      few_filters_(are_few(planning.hardware, filters, groups) ? std::optional(filters)
                                                               : std::nullopt),
      patches_(std::move(patches)),
      channels_(filters.shape()[1]),
      columns_(filters.shape()[0] / groups),
      padded_columns_(round_up(columns_, planning.hardware.kernels->panel_width)),
      multiplier_(multiplier_for_filters(
          planning, filters, groups,
          has_dense_weights && !few_filters_ &&
              !gains_more_from_padding(planning.hardware, patches_, columns_),
          patches_.is_planar())),
      tasks_(planning, {1, patches_.sliding().pixels(), patches_.depth(),
                        (groups - 1) * padded_columns_ + columns_, groups * channels_,
                        multiplier_.arithmetic()}) {}

Operand DirectConvolution::plan_weights(const Planning& planning) const {
  if (!few_filters_) return multiplier_.plan(planning);
  return planning.steps.in_order(*few_filters_, channels_last(few_filters_->view.rank()));
}

std::string_view DirectConvolution::name() const {
  return few_filters_ ? "dot_direct" : multiplier_.name("direct", "paired_direct", "int16_direct");
}

int64_t DirectConvolution::scratch_bytes(const std::optional<Prologue>& prologue) const {
  const int64_t pixels = tasks_.most_rows();
  return scratch_bytes(pixels) + (prologue ? prologue->scratch_bytes(pixels) : 0);
}

Multiplier::Left DirectConvolution::prepare(const float* input, const float* packed,
                                            Interval pixels, float* scratch) const {
  float* table = scratch + multiplier_.scratch_bytes(pixels.size()) / kFloatBytes;
  return multiplier_.prepare(patches_.rows(input, pixels, reinterpret_cast<const float**>(table)),
                             packed, scratch);
}

void DirectConvolution::multiply(const Multiplier::Left& left, const float* packed,
                                 Interval columns, const Destination& destination,
                                 int64_t group) const {
  if (!few_filters_) return multiplier_.multiply(left, packed, columns, destination, group);
  kernels_->images().multiply_by_columns(left.rows, {packed, patches_.depth()}, columns_,
                                         destination.output);
  destination.apply_epilogue(*kernels_, {left.rows.count, columns_});
}

void DirectConvolution::run(const Frame& frame, const float* input, const float* packed,
                            const Destination& destination,
                            const std::optional<Prologue>& prologue) const {
  const auto prepare_task = [&](const ProductTasks::Task& task, int thread) {
    float* scratch = frame.scratch(thread);
    const float* pixels =
        !prologue ? input
                  : prologue->run(frame, task.rows, scratch + scratch_bytes() / kFloatBytes);
    return prepare(pixels, packed, task.rows, scratch);
  };
  tasks_.run(frame.team, prepare_task, [&](const ProductTasks::Task& task, Multiplier::Left left) {
    const auto [batch, pixels, columns] = task;
    for (int64_t group = columns.begin / padded_columns_; group * padded_columns_ < columns.end;
         ++group) {
      const int64_t first = group * padded_columns_;
      left.rows.offset = group * channels_;
      multiply(
          left, packed,
          {std::max<int64_t>(columns.begin - first, 0), std::min(columns.end - first, columns_)},
          destination.at(pixels.begin, group * columns_), group);
    }
  });
}

std::pair<Operand, DirectConvolution> prepare_direct_convolution(const Planning& planning,
                                                                 const ops::Conv& conv,
                                                                 const Layer& layer) {
  const int64_t channels = layer.weights.shape()[1];
  std::vector<ops::WindowAxis> window = conv.window.resolve(layer.input.shape());
  ops::WindowAxis& across = window.back();
  const bool is_shallow = channels < kLeastSegmentDepth && conv.groups == 1 && across.dilation == 1;
  if (const View& view = layer.input.view; is_shallow && view.strides.back() == 1) {
    const Sliding sliding(view, window, layer.output_shape);
    if (sliding.rows_of_taps() * channels >= ImageKernels::kLeastInterleavedRows) {
      const Patches patches(sliding, {&planning.hardware.kernels->images(), view.strides[1]});
      return {layer.input, {planning, patches, layer.weights, 1, layer.has_dense_weights}};
    }
  }
  const bool joins_taps = is_shallow && across.size > 1;
  const Operand input = joins_taps ? with_horizontal_padding(planning, layer.input, across)
                                   : planning.with_innermost(layer.input, 1);
  const int64_t tap_depth = joins_taps ? channels * std::exchange(across.size, 1) : channels;

  const Patches patches({input.view, window, layer.output_shape}, tap_depth);
  return {input, {planning, patches, layer.weights, conv.groups, layer.has_dense_weights}};
}

Operand plan_direct_convolution(const Planning& planning, const ops::Conv& conv, const Layer& layer,
                                const std::optional<Prologue>& prologue) {
  const auto prepared = prepare_direct_convolution(planning, conv, layer);
  const auto& [input, direct] = prepared;
  std::vector<Operand> operands = prologue ? prologue->operands() : std::vector{input};
  const size_t weights = operands.size();
  operands.push_back(direct.plan_weights(planning));
  const auto run = [=, direct = prepared.second](const Frame& frame,
                                                 const Destination& destination) {
    direct.run(frame, frame.data(0), frame.data(weights), destination, prologue);
  };
  return LayerOutput(planning, layer, channels_last(input.view.rank()))
      .add_step(direct.name(), operands, run, direct.scratch_bytes(prologue));
}

bool suits_prologue(std::span<const Operand> chain_inputs, const Shape& shape) {
  return shape[1] >= kLeastSegmentDepth && element_count(shape) > 0 &&
         View::dense(shape, order_of_largest(chain_inputs, shape)).strides[1] == 1;
}

}  // namespace ferrule::cpu
