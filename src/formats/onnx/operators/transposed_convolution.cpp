#include "formats/onnx/operators/transposed_convolution.hpp"

#include <algorithm>

#include "formats/onnx/operators/idioms.hpp"
#include "ops/assembly.hpp"
#include "ops/indexing.hpp"

namespace ferrule::onnx {
namespace {

using ops::WindowAxis;

// One axis of the ordinary convolution, and what to crop from its phases once they are interleaved.
struct PhasedAxis {
  WindowAxis window;
  int64_t crop_begin;
  int64_t crop_end;

  explicit PhasedAxis(const WindowAxis& axis) {
    const int64_t stride = axis.stride, taps = ceil_div(axis.extent(), stride);
    require(stride * taps <= int64_t{1} << 20, "the window or its stride is too large");
    const int64_t skipped = std::min(axis.pad_begin / stride, taps - 1);
    // How far the output reaches past stride times the input's length.
    const int64_t overhang = axis.extent() - stride - axis.pad_end;
    window = {.size = taps,
              .pad_begin = taps - 1 - skipped,
              .pad_end = ceil_div(std::max<int64_t>(overhang, 0), stride)};
    crop_begin = axis.pad_begin - skipped * stride;
    crop_end = window.pad_end * stride - overhang;
  }
};

// A single position, such as a generator's noise, gives one copy of the filters whatever the
// stride. A stride as long as they are makes that a pointwise convolution.
std::vector<WindowAxis> without_needless_overlap(std::vector<WindowAxis> axes, const Dims& input) {
  for (size_t i = 0; i < axes.size() && i + 2 < input.size(); ++i) {
    if (input[i + 2] == 1) axes[i].stride = axes[i].extent();
  }
  return axes;
}

// Makes axis `at` of the filters into [phase, tap]. The taps run backwards, with zeros in the gaps.
Value split_into_phases(Value filters, int64_t at, const WindowAxis& axis, int64_t taps) {
  Graph& graph = filters.graph();
  const int64_t gap = axis.size;
  std::vector<int64_t> sources(axis.stride * taps, gap);
  for (int64_t tap = 0; tap < axis.size; ++tap) {
    const int64_t position = tap * axis.dilation;
    sources[position % axis.stride * taps + taps - 1 - position / axis.stride] = tap;
  }
  if (std::ssize(sources) > axis.size) {
    Shape pads(2 * filters.rank());
    pads[filters.rank() + at] = 1;
    filters = graph.add(ops::Pad{}, {filters, integers(graph, pads), scalar_like(filters, 0)});
  }
  return graph.add(ops::Gather{at},
                   {filters, graph.add_constant(make_tensor({axis.stride, taps}, sources))});
}

// From [channels, outputs / groups, taps...] to filters whose outputs are [group, phases...,
// output].
Value phase_filters(Value filters, const std::vector<WindowAxis>& axes, const ops::Conv& conv) {
  const int64_t depth = filters.shape()[0].value() / conv.groups;
  Shape grouped = to_shape(filters.shape());
  grouped[0] = depth;
  grouped.insert(grouped.begin(), conv.groups);
  filters = reshape(filters, grouped);

  Axes order{0}, tap_axes{2, 1};
  Shape shape{-1, depth};
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    const int64_t at = 3 + 2 * i, taps = conv.window.axes[i].size;
    filters = split_into_phases(filters, at, axes[i], taps);
    order.push_back(at);
    tap_axes.push_back(at + 1);
    shape.push_back(taps);
  }
  order.insert(order.end(), tap_axes.begin(), tap_axes.end());
  return reshape(transpose(filters, order), shape);
}

// From [batch, (group, phases..., output), positions...] to [batch, (group, output), (position,
// phase)...]. `channels` has the lengths in the first of those brackets.
Value interleave(Value phases, const Shape& channels) {
  Graph& graph = phases.graph();
  const int64_t rank = phases.rank() - 2;
  const Value batch = length_of(phases, 0), positions = lengths_of(phases, 2, phases.rank());
  const Value split = reshape(phases, concat({batch, integers(graph, channels), positions}, 0));
  Axes order{0, 1, 2 + rank};
  for (int64_t i = 0; i < rank; ++i) order.insert(order.end(), {3 + rank + i, 2 + i});
  const Value outputs = integers(graph, {channels.front() * channels.back()});
  const Value strides = integers(graph, {channels.begin() + 1, channels.end() - 1});
  return reshape(transpose(split, order), concat({batch, outputs, positions * strides}, 0));
}

}  // namespace

Value convolve_transposed(const std::vector<WindowAxis>& given_axes, int64_t groups, Value x,
                          Value filters, Value bias) {
  const std::vector<WindowAxis> axes = without_needless_overlap(given_axes, x.shape());
  const Shape given = to_shape(filters.shape());
  require(groups > 0 && given[0] % groups == 0, "the filters {} do not divide into {} groups",
          given, groups);
  require(std::ranges::equal(std::span(given).subspan(2), axes, {}, {}, &WindowAxis::size),
          "the filters {} do not have the window's size", given);
  ops::Conv conv{.groups = groups};
  Shape channels{groups};
  for (const WindowAxis& axis : axes) {
    conv.window.axes.push_back(PhasedAxis(axis).window);
    channels.push_back(axis.stride);
  }
  channels.push_back(given[1]);

  if (bias) {
    Shape one_phase(channels.size(), 1);
    one_phase.front() = groups;
    one_phase.back() = given[1];
    bias = reshape(expand(reshape(bias, one_phase), integers(x.graph(), channels)), Shape{-1});
  }
  Value y = interleave(convolve(conv, x, phase_filters(filters, axes, conv), bias), channels);
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    const PhasedAxis axis(axes[i]);
    if (axis.crop_begin == 0 && axis.crop_end == 0) continue;
    const Value end = length_of(y, 2 + i) - integers(x.graph(), {axis.crop_end});
    y = slice(y, 2 + i, integers(x.graph(), {axis.crop_begin}), max(end, scalar_like(end, 0)));
  }
  return y;
}

}  // namespace ferrule::onnx
