// Products, convolutions and averages of codes, on the integer forms of the tile kernel.
#include <cstring>

#include "devices/cpu/convolution/convolution.hpp"
#include "devices/cpu/quantized/code_packing.hpp"
#include "devices/cpu/quantized/quantized.hpp"

namespace ferrule::cpu {
namespace {

using Slot = IntegerLayer::Slot;
using SlotOperands = IntegerLayer::Slots<std::optional<Operand>>;

// With fewer channels than this, a tap is too short a segment to keep the tile kernel busy.
constexpr int64_t kLeastSegmentBytes = 16;

/// The sums of a layer, as one or more products of the same size.
struct Sums {
  std::string_view kernel;
  ProductTasks::Size size;
  /// From the results of one product to those of the next.
  Extent step;
  int64_t segments;
  int64_t segment_bytes;
  /// Fills the table of a task's rows.
  std::function<void(const ProductTasks::Task& task, const uint8_t* input, const uint8_t* padding,
                     const uint8_t** table)>
      point;
  /// A block of one product, from this column of its own.
  std::function<void(const CodeBlock& block, const float* weights, int64_t product, int64_t column)>
      multiply;
  std::vector<float> row_scales;
};

/// What a layer's step does when it runs. Its operands are by slot, then the output, and then those
/// of the quantiser.
class IntegerStep {
 public:
  static constexpr size_t kOutput = IntegerLayer::kSlots;

  IntegerStep(const Planning& planning, IntegerLayer layer, const SlotOperands& in, Sums sums,
              std::optional<DynamicQuantizer> quantizer, int64_t stride)
      : hardware_(planning.hardware),
        layer_(std::move(layer)),
        sums_(std::move(sums)),
        tasks_(planning, sums_.size),
        quantizer_(std::move(quantizer)),
        stride_(stride) {
    for (size_t slot = 0; slot < in.size(); ++slot) {
      has_[slot] = in[slot].has_value();
      repeats_[slot] = in[slot] && in[slot]->view.size() == 1;
    }
  }

  int64_t scratch_bytes() const {
    return tasks_.most_rows() * (sums_.segments * int64_t{sizeof(uint8_t*)} + kWordBytes) +
           round_up(sums_.segment_bytes, kWordBytes);
  }

  void operator()(const Frame& frame) const {
    if (quantizer_) quantizer_->run(frame, kOutput + 1);
    const Destination reals{{frame.data(kOutput), stride_},
                            nullptr,
                            {data(frame, Slot::residual), stride_},
                            layer_.epilogue};
    const SumEpilogue epilogue = epilogue_of(frame, reals);
    const int64_t width = hardware_.kernels->panel_width;
    const auto prepare = [&](const ProductTasks::Task& task, int thread) {
      return rows_of(task, frame, thread, epilogue.input_zero);
    };
    tasks_.run(frame.team, prepare, [&](const ProductTasks::Task& task, const CodeRows& rows) {
      for (int64_t column = task.columns.begin; column < task.columns.end; column += width) {
        const Extent place{task.batch * sums_.step.rows + task.rows.begin,
                           task.batch * sums_.step.columns + column};
        const int64_t columns = std::min(width, task.columns.end - column);
        sums_.multiply({rows, place, columns, epilogue, hardware_.has_vnni},
                       frame.data(Slot::weights), task.batch, column);
        if (layer_.type != element::f32) continue;
        reals.at(place.rows, place.columns).finish(*hardware_.kernels, {rows.count, columns});
      }
    });
  }

 private:
  const float* data(const Frame& frame, Slot slot) const {
    return has_[slot] ? frame.data(slot) : nullptr;
  }

  SumEpilogue epilogue_of(const Frame& frame, const Destination& reals) const {
    const auto by_column = [&](Slot slot) { return Source(data(frame, slot), 0, repeats_[slot]); };
    return {
        .input_zero = *frame.data<uint8_t>(Slot::input_zero),
        .weight_zeros = by_column(Slot::weight_zeros),
        .offsets = by_column(Slot::offsets),
        .row_scales = sums_.row_scales.empty() ? nullptr : sums_.row_scales.data(),
        .input_scale = has_[Slot::input_scale] ? *frame.data(Slot::input_scale) : 1,
        .scales = by_column(Slot::scales),
        .bias = by_column(Slot::bias),
        .early_rounding = layer_.early_rounding,
        .late_scale = layer_.late_scale,
        .late_bias = by_column(Slot::late_bias),
        .addend = layer_.type == element::u8 ? data(frame, Slot::residual) : reals.addend().data,
        .addend_scale = layer_.residual_scale,
        .bounds = reals.bounds(),
        .rounding = layer_.rounding,
        .table = layer_.table ? &layer_.table->results : nullptr,
        .type = layer_.type,
        .output = frame.data<void>(kOutput),
        .stride = stride_,
    };
  }

  // The padding stands for zero, so it holds the zero point.
  CodeRows rows_of(const ProductTasks::Task& task, const Frame& frame, int thread,
                   int32_t zero_point) const {
    const int64_t count = task.rows.size();
    auto* const table = frame.scratch<const uint8_t*>(thread);
    auto* const row_sums = reinterpret_cast<int32_t*>(table + count * sums_.segments);
    auto* const padding = reinterpret_cast<uint8_t*>(row_sums + count);
    std::memset(padding, zero_point, sums_.segment_bytes);
    sums_.point(task, frame.data<uint8_t>(Slot::input), padding, table);
    CodeRows rows{table, count, sums_.segments, sums_.segment_bytes,
                  zero_point == 0 ? padding : nullptr};
    if (has_[Slot::weight_zeros] && !layer_.is_depthwise) {
      hardware_.kernels->codes().sum_rows(rows, row_sums);
      rows.sums = row_sums;
    }
    return rows;
  }

  Hardware hardware_;
  IntegerLayer layer_;
  Sums sums_;
  ProductTasks tasks_;
  std::optional<DynamicQuantizer> quantizer_;
  int64_t stride_;
  std::bitset<IntegerLayer::kSlots> has_;
  std::bitset<IntegerLayer::kSlots> repeats_;
};

/// Brings a layer's operands into the forms that its step reads.
class IntegerPlanner {
 public:
  /// The residual broadcasts to `shape`.
  IntegerPlanner(const Planning& planning, const IntegerLayer& layer, SlotOperands in, Shape shape)
      : planning_(planning),
        steps_(planning.steps),
        layer_(layer),
        in_(std::move(in)),
        shape_(std::move(shape)),
        order_(ending_with(column_axis(), all_axes(shape_.size()))) {}

  Operand plan() && {
    prepare_input();
    Sums sums = layer_.main.is<ops::MatMul>() ? matrix_products() : windows();
    for (const Slot slot : IntegerLayer::kColumnSlots) {
      if (in_[slot]) in_[slot] = steps_.dense(at(slot));
    }
    if (std::optional<Operand>& residual = in_[Slot::residual]) {
      if (residual->shape() != shape_) residual = residual->with(residual->view.broadcast(shape_));
      residual = steps_.in_order(*residual, order_);
    }

    Operand output = steps_.allocate(layer_.table ? layer_.table->type : layer_.type,
                                     View::dense(shape_, order_));
    std::vector<Operand> operands;
    for (const auto& operand : in_) operands.push_back(operand.value_or(output.with({{0}, {1}})));
    operands.push_back(output);
    if (quantizer_) std::ranges::copy(quantizer_->operands(), std::back_inserter(operands));
    const std::string_view kernel = sums.kernel;
    IntegerStep step(planning_, layer_, in_, std::move(sums), quantizer_, shape_[column_axis()]);
    const int64_t scratch_bytes = step.scratch_bytes();
    steps_.add_step(kernel, operands, std::move(step), scratch_bytes);
    return output;
  }

 private:
  int64_t column_axis() const { return static_cast<int64_t>(layer_.column_axis(shape_.size())); }
  Operand& at(Slot slot) { return in_[slot].value(); }
  const Kernels& kernels() const { return *planning_.hardware.kernels; }

  void prepare_input() {
    Operand& input = at(Slot::input);
    const auto axis = static_cast<int64_t>(layer_.column_axis(input.view.rank()));
    if (!layer_.quantizes_input) {
      input = planning_.with_innermost(input, axis);
      return;
    }
    const DynamicQuantizer& quantizer = quantizer_.emplace(
        planning_, steps_.in_order(input, ending_with(axis, input.view.order())));
    input = quantizer.codes();
    in_[Slot::input_scale] = quantizer.scale();
    in_[Slot::input_zero] = quantizer.zero_point();
  }

  // Copies the input, with its zero point before and after it along the last axis.
  void pad_input(int64_t before, int64_t after) {
    if (quantizer_) quantizer_->add_step(steps_);
    quantizer_.reset();
    Operand& input = at(Slot::input);
    const size_t rank = input.view.rank();
    Shape pads(2 * rank);
    pads[rank - 1] = before;
    pads.back() = after;
    input = plan_pad(planning_, input, pads, at(Slot::input_zero).with({}),
                     ending_with(static_cast<int64_t>(layer_.column_axis(rank)), all_axes(rank)));
  }

  // Packs the weights, of which `matrix_of` tells each product's.
  void multiply_by_panels(Sums& sums, const View& matrices, size_t batch_axes,
                          const StridedLoop& matrix_of) {
    const CodePacking packing(kernels(), matrices, batch_axes, sums.segment_bytes);
    at(Slot::weights) = packing.plan(planning_, at(Slot::weights));
    sums.size.depth = packing.words();
    sums.multiply = [=, kernels = &kernels()](const CodeBlock& block, const float* packed,
                                              int64_t product, int64_t column) {
      const Panels panels = packing.panels(packed, matrix_of.offsets_at(product)[0]);
      kernels->codes().multiply_panel(block, panels.at(column),
                                      panels.at(column + round_up(block.columns, kernels->lanes)));
    };
  }

  Sums matrix_products() {
    const int64_t depth = at(Slot::input).shape().back();
    if (depth % kWordBytes != 0) pad_input(0, kWordBytes - depth % kWordBytes);
    const View &left = at(Slot::input).view, right = at(Slot::weights).view;
    const StridedLoop row_start{
        left.axes(0, left.rank() - 1).broadcast({shape_.begin(), shape_.end() - 1})};
    // Leading axes that the right side lacks only add rows to one product.
    const View batch = View::dense(right.axes(0, right.rank() - 2).shape);
    const StridedLoop matrix_of{
        batch.size() == 1 ? View() : batch.broadcast({shape_.begin(), shape_.end() - 2})};
    const int64_t rows = row_start.size() / matrix_of.size();

    Sums sums{"int8_product",
              {matrix_of.size(), rows, 0, shape_.back(), depth / kWordBytes},
              {rows, 0},
              1,
              depth};
    sums.point = [=](const ProductTasks::Task& task, const uint8_t* input,
                     const uint8_t* /*padding*/, const uint8_t** table) {
      const int64_t first = task.batch * rows + task.rows.begin;
      row_start.for_each({first, first + task.rows.size()},
                         [&](const StridedLoop::Offsets& at) { *table++ = input + at[0]; });
    };
    multiply_by_panels(sums, right, right.rank() - 2, matrix_of);
    return sums;
  }

  std::vector<ops::WindowAxis> window() {
    const Shape& image = at(Slot::input).shape();
    if (const auto* conv = layer_.main.as<ops::Conv>()) return conv->window.resolve(image);
    if (const auto* pool = layer_.main.as<ops::Pool>()) return pool->window.resolve(image);
    std::vector<ops::WindowAxis> whole;
    for (const int64_t length : std::span(image).subspan(2)) whole.push_back({.size = length});
    return whole;
  }

  Sums windows() {
    const auto* conv = layer_.main.as<ops::Conv>();
    const bool is_dense = conv != nullptr && !layer_.is_depthwise;
    const int64_t groups = is_dense ? conv->groups : 1;
    const int64_t channels = at(Slot::input).shape()[1] / groups, columns = shape_[1] / groups;
    std::vector<ops::WindowAxis> axes = window();
    const int64_t segment_bytes =
        is_dense ? make_segments(axes.back(), groups, channels) : channels;
    const Sliding sliding(at(Slot::input).view, axes, shape_);

    Sums sums{is_dense          ? "int8_direct"
              : conv != nullptr ? "int8_depthwise"
                                : "int8_pool",
              {groups, sliding.pixels(), 0, columns, channels / kWordBytes},
              {0, columns},
              sliding.taps(),
              segment_bytes};
    sums.point = [=](const ProductTasks::Task& task, const uint8_t* input, const uint8_t* padding,
                     const uint8_t** table) {
      point_at_patches(sliding, input + task.batch * channels, padding, task.rows, table);
    };
    if (is_dense) {
      multiply_by_panels(sums, matrices_of_filters(at(Slot::weights).view, groups), 1,
                         {View::dense({groups})});
    } else {
      multiply_by_channel(sums, sliding);
    }
    return sums;
  }

  // Returns their length. A row of taps may become one, and the last word of each must be readable.
  int64_t make_segments(ops::WindowAxis& across, int64_t groups, int64_t channels) {
    const bool joins_taps =
        channels < kLeastSegmentBytes && groups == 1 && across.size > 1 && across.dilation == 1;
    const int64_t bytes = joins_taps ? channels * std::exchange(across.size, 1) : channels;
    if (joins_taps || bytes % kWordBytes != 0) {
      pad_input(std::exchange(across.pad_begin, 0), across.pad_end + kWordBytes - 1);
    }
    return bytes;
  }

  void multiply_by_channel(Sums& sums, const Sliding& sliding) {
    const bool has_weights = in_[Slot::weights].has_value();
    if (has_weights) {
      at(Slot::weights) =
          steps_.in_order(at(Slot::weights), ending_with(0, all_axes(shape_.size())));
    } else {
      sums.row_scales = average_factors_by_pixel(sliding);
    }
    sums.size.depth = 2 * sliding.taps();  // a load for each multiplication halves their rate
    sums.multiply = [=, kernels = &kernels().codes(), channels = sliding.channels](
                        const CodeBlock& block, const float* weights, int64_t, int64_t) {
      const auto* codes = reinterpret_cast<const uint8_t*>(weights);
      kernels->multiply_channels(block, {has_weights ? codes : nullptr, channels});
    };
  }

  std::vector<float> average_factors_by_pixel(const Sliding& sliding) const {
    const auto* pool = layer_.main.as<ops::Pool>();
    const bool counts_padding =
        pool != nullptr && pool->kind == ops::Pool::Kind::average_with_padding;
    std::vector<float> factors(sliding.images, 1);
    for (const Sliding::Axis& axis : {sliding.planes.depth, sliding.vertical, sliding.horizontal}) {
      const std::vector<float> along = average_factors(axis, counts_padding);
      for (const float outer : std::exchange(factors, {})) {
        for (const float inner : along) factors.push_back(outer * inner);
      }
    }
    return factors;
  }

  const Planning& planning_;
  StepBuilder& steps_;
  const IntegerLayer& layer_;
  SlotOperands in_;
  Shape shape_;
  Axes order_;
  std::optional<DynamicQuantizer> quantizer_;
};

// The residual repeats the layer's own result, so the sum is a step of its own after all.
Operand plan_with_sum_apart(const Planning& planning, const IntegerLayer& layer, SlotOperands in,
                            const Shape& own_shape, const Shape& shape) {
  const Operand residual = std::exchange(in[Slot::residual], {}).value();
  IntegerLayer first = layer;
  first.type = element::f32;
  first.table.reset();
  const Chain rest = take_residual(first.epilogue);
  const std::array terms{IntegerPlanner(planning, first, in, own_shape).plan(), residual};
  if (layer.type == element::f32) return plan_chain(planning, rest, terms, shape);

  Rounding in_steps = layer.rounding;
  in_steps.coding.scale = 1;
  const CodeMap sum{{{{}, {layer.residual_scale}}}, ops::Binary{ops::Binary::Kind::add}, in_steps};
  const Operand codes = plan_code_map(planning, sum, terms, shape);
  return layer.table ? plan_code_table(planning, *layer.table, codes) : codes;
}

}  // namespace

Operand plan_integer_layer(const Planning& planning, const IntegerLayer& layer,
                           const NodeTask& node) {
  planning.steps.name_node(layer.main.name());
  const SlotOperands in = layer.slots<std::optional<Operand>>(node.inputs);
  const Shape own_shape = to_shape(layer.own_shape(node.infos)), shape = node.output_shape();
  return own_shape == shape ? IntegerPlanner(planning, layer, in, shape).plan()
                            : plan_with_sum_apart(planning, layer, in, own_shape, shape);
}

}  // namespace ferrule::cpu
