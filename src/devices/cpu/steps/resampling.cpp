// Operators whose reference kernels can compute any part of the result. The steps here choose a
// layout for them, and share the parts out.
#include "devices/cpu/convolution/pixels.hpp"
#include "devices/cpu/convolution/sliding.hpp"
#include "devices/cpu/steps/mixed_types.hpp"
#include "ops/fold.hpp"
#include "ops/pool_indices.hpp"
#include "ops/resize.hpp"
#include "ops/sampling.hpp"
#include "ops/signal.hpp"

namespace ferrule::cpu {
namespace {

// Independent pieces of work, cut into tasks.
class Pieces {
 public:
  Pieces(const Planning& planning, int64_t count, int64_t cycles)
      : count_(count), tasks_(std::min(planning.tasks_for(cycles), count)) {}

  /// Calls `body(pieces, thread)` for each task.
  void share(const Frame& frame, const auto& body) const {
    frame.team.for_each(
        tasks_, [&](int64_t task, int thread) { body(even_part(count_, tasks_, task), thread); });
  }

 private:
  int64_t count_;
  int64_t tasks_;
};

ops::Images images_at(const Frame& frame, size_t index, const Operand& operand) {
  return {operand.type, operand.view, frame.data<void>(index)};
}

// The data keeps its layout, with one exception. An odd number of channels that are enlarged many
// times are scores of classes on their way out, and are cheaper to make planar while still small.
Axes order_for_resize(const View& input, const Shape& output) {
  const bool is_scores =
      input.rank() > 2 && input.shape[1] % 8 != 0 && element_count(output) >= 16 * input.size();
  return is_scores ? all_axes(input.rank()) : input.order();
}

bool only_repeats(const ops::LineFilter& filter) {
  if (filter.taps != 1 || filter.filler || filter.new_length % filter.length != 0) return false;
  const int64_t times = filter.new_length / filter.length;
  for (int64_t i = 0; i < filter.new_length; ++i) {
    if (filter.offsets[i] != i / times * filter.block) return false;
  }
  return true;
}

// Nearest upsampling by whole factors is one copy of a broadcast view, into any place.
Operand plan_repeats(const Planning& planning, const NodeTask& node, const Axes& order) {
  const Operand& input = node.inputs[0];
  Operand result = planning.steps.allocate(input.type, node.output_shape(), order, node.place);
  View repeated;
  for (size_t axis = 0; axis < order.size(); ++axis) {
    const int64_t length = input.shape()[axis];
    repeated.shape.insert(repeated.shape.end(), {length, result.shape()[axis] / length});
    repeated.strides.insert(repeated.strides.end(), {input.view.strides[axis], 0});
  }
  planning.steps.copy(input.with(repeated),
                      result.with(result.view.reshaped(repeated.shape).value()));
  return result;
}

std::vector<Operand> plan_resize(const Planning& planning, const ops::Resize& op,
                                 const NodeTask& node) {
  std::vector<Tensor> parameters;
  std::vector<Array> arrays;
  for (size_t i = 1; i < node.infos.size(); ++i) {
    if (!node.infos[i].constant) return {};  // a crop whose region is data
    arrays.push_back(array_of(parameters.emplace_back(continuous(node.infos[i].constant))));
  }
  const Shape shape = node.output_shape();
  const Axes order = order_for_resize(node.inputs[0].view, shape);
  const Operand& input = node.inputs[0];
  std::vector<ops::ResamplingPass> passes =
      op.passes(node.outputs[0].type, input.shape(), shape, order, arrays);
  const auto repeats_runs = [](const ops::ResamplingPass& pass) {
    const ops::LineFilter& inner = pass.columns ? *pass.columns : pass.rows;
    return inner.block >= kLineFloats && only_repeats(pass.rows) && only_repeats(inner);
  };
  const bool is_widened = input.type != node.outputs[0].type;
  if (!is_widened && !passes.empty() && 2 * order.size() <= kMaxRank &&
      std::ranges::all_of(passes, repeats_runs)) {
    return {plan_repeats(planning, node, order)};
  }
  Operand data = planning.steps.in_order(input, order);
  if (is_widened && !passes.empty() && passes[0].rows.taps > 1 && !passes[0].rows.filler) {
    passes[0].rows.reads_bytes = true;
  } else if (is_widened) {
    data = plan_cast(planning, data, element::f32);
  }
  for (ops::ResamplingPass& pass : passes) {
    const Operand result =
        planning.steps.allocate(pass.rows.type, View::dense(pass.output_shape, order));
    const Pieces pieces(planning, pass.pieces(), result.view.size() * pass.rows.taps / 2);
    const int64_t scratch_bytes = pass.scratch_bytes();
    auto run = [pieces, pass = std::move(pass)](const Frame& frame) {
      pieces.share(frame, [&](Interval part, int thread) {
        pass.run(frame.data<void>(0), frame.data<void>(1), part, frame.scratch<void>(thread));
      });
    };
    planning.steps.add_step("resize", {data, result}, std::move(run), scratch_bytes);
    data = result;
  }
  return {data};
}

// The images to sample, and the result. Both are channels-last if there are channels enough to fill
// vectors, and if `reads` repay a copy of the images.
std::pair<Operand, Operand> lay_out_sampling(const Planning& planning, const NodeTask& node,
                                             int64_t reads) {
  const Operand& input = node.inputs[0];
  const Shape shape = node.output_shape();
  const bool by_channels =
      shape[1] >= 8 && (input.view.strides[1] == 1 || 2 * reads >= input.view.size());
  const Axes order = by_channels ? channels_last(shape.size()) : all_axes(shape.size());
  return {by_channels ? planning.with_innermost(input, 1) : input,
          planning.steps.allocate(input.type, View::dense(shape, order))};
}

Operand plan_grid_sample(const Planning& planning, const ops::GridSample& op,
                         const NodeTask& node) {
  const Shape shape = node.output_shape();
  const int64_t points = element_count(shape) / shape[1];
  const int64_t taps = points * op.taps(node.inputs[0].view.rank() - 2), reads = taps * shape[1];
  const auto operands = lay_out_sampling(planning, node, reads);
  const Pieces pieces(planning, points, 8 * taps + Hardware::cycles_to_stream(reads));
  const auto run = [=](const Frame& frame) {
    pieces.share(frame, [&](Interval part, int /*thread*/) {
      op.sample(images_at(frame, 0, operands.first), frame.data<void>(1),
                images_at(frame, 2, operands.second), part);
    });
  };
  planning.steps.add_step(
      "sample", {operands.first, planning.steps.dense(node.inputs[1]), operands.second}, run);
  return operands.second;
}

Operand plan_region_pool(const Planning& planning, const ops::RegionPool& op,
                         const NodeTask& node) {
  StepBuilder& steps = planning.steps;
  const Shape shape = node.output_shape();
  const int64_t regions = shape[0], reads = 16 * element_count(shape);  // at 2 x 2 samples a bin
  const auto operands = lay_out_sampling(planning, node, reads);
  const Pieces pieces(planning, regions, Hardware::cycles_to_stream(reads));
  const auto run = [=](const Frame& frame) {
    const ops::Images input = images_at(frame, 0, operands.first);
    const std::span owners(frame.data<int64_t>(2), regions);
    op.check(input, frame.data<void>(1), owners);
    pieces.share(frame, [&](Interval part, int /*thread*/) {
      op.pool(input, frame.data<void>(1), owners.data(), images_at(frame, 3, operands.second),
              part);
    });
  };
  steps.add_step(
      "sample",
      {operands.first, steps.dense(node.inputs[1]), steps.dense(node.inputs[2]), operands.second},
      run);
  return operands.second;
}

// For an operator that computes each channel of dense images on its own.
template <class Operator>
Operand plan_by_channel(const Planning& planning, const Operator& op, const NodeTask& node) {
  const Operand input = planning.steps.dense(node.inputs[0]);
  Operand output = planning.steps.allocate(node.outputs[0].type, View::dense(node.output_shape()));
  const Pieces pieces(planning, output.shape()[0] * output.shape()[1], 4 * input.view.size());
  planning.steps.add_step("by_channel", {input, output}, [=](const Frame& frame) {
    pieces.share(frame, [&](Interval part, int /*thread*/) {
      op.compute(frame.array(0, input), frame.array(1, output), part);
    });
  });
  return output;
}

Operand plan_fourier(const Planning& planning, const ops::Fourier& op, const NodeTask& node) {
  using ops::Fft;
  const Shape shape = node.output_shape();
  const Operand input = planning.steps.dense(node.inputs[0]);
  Operand output = planning.steps.allocate(input.type, View::dense(shape));
  const Fft fft(node.infos[1].contents.value()[0].value());
  const int64_t signals = output.view.size() / (shape[op.axis] * shape.back());
  const Pieces pieces(planning, signals, 10 * signals * fft.workspace_size());
  const auto run = [=](const Frame& frame) {
    pieces.share(frame, [&](Interval part, int thread) {
      op.transform(fft, frame.array(0, input), frame.array(1, output), part,
                   frame.scratch<Fft::Point>(thread));
    });
  };
  planning.steps.add_step("fft", {input, output}, run,
                          fft.workspace_size() * int64_t{sizeof(Fft::Point)});
  return output;
}

}  // namespace

std::vector<Operand> plan_resampling(const Planning& planning, const NodeTask& node) {
  const Op& op = node.op;
  if (const auto* resize = op.as<ops::Resize>()) return plan_resize(planning, *resize, node);
  if (const auto* bytes = op.as<ResizeOfBytes>()) return plan_resize(planning, bytes->resize, node);
  if (const auto* grid = op.as<ops::GridSample>()) return {plan_grid_sample(planning, *grid, node)};
  if (const auto* pool = op.as<ops::RegionPool>()) return {plan_region_pool(planning, *pool, node)};
  if (const auto* max = op.as<ops::PoolIndices>()) return {plan_by_channel(planning, *max, node)};
  if (const auto* fold = op.as<ops::Fold>()) return {plan_by_channel(planning, *fold, node)};
  if (const auto* fourier = op.as<ops::Fourier>()) return {plan_fourier(planning, *fourier, node)};
  return {};
}

}  // namespace ferrule::cpu
