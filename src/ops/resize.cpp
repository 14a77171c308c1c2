#include "ops/resize.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/strided_copy.hpp"
#include "ops/checks.hpp"
#include "ops/interpolation.hpp"

namespace ferrule::ops {
namespace {

Dim scale_length(const Dim& length, float scale) {
  require(scale > 0 && scale <= 0x1p15F, "a scale cannot be {}", scale);
  if (scale == std::floor(scale)) return length * static_cast<int64_t>(scale);
  if (!length.is_constant()) return Dim::unknown();
  // In f32, 10 * 0.7 is the 7 that the author meant; in double it is just short of that.
  return static_cast<int64_t>(static_cast<float>(length.value()) * scale);
}

// How one axis is resized.
struct Stretch {
  double length;
  double new_length;
  double unrounded_length;  // the length times the scale
  double region_start = 0;
  double region_end = 1;
};

double source_of(double position, Resize::Coordinates coordinates, const Stretch& stretch) {
  using enum Resize::Coordinates;
  const auto [length, new_length, unrounded_length, start, end] = stretch;
  const auto unscaled = [&](double x) { return x * stretch.length / stretch.unrounded_length; };
  const double centre = unscaled(position + 0.5);
  switch (coordinates) {
    case half_pixel: return centre - 0.5;
    case half_pixel_symmetric: return centre - 0.5 + (length - unscaled(new_length)) / 2;
    case pytorch_half_pixel: return new_length > 1 ? centre - 0.5 : 0;
    case tf_half_pixel_for_nn: return centre;
    case align_corners: return new_length > 1 ? position * (length - 1) / (new_length - 1) : 0;
    case asymmetric: return unscaled(position);
    default:
      const double part = new_length > 1 ? position / (new_length - 1) : 0.5;
      return std::lerp(start, end, part) * (length - 1);
  }
}

double snap(double source, Resize::Sampling sampling) {
  using enum Resize::Sampling;
  // Scales have the precision of f32, so a position that near to a boundary is on it.
  const double rounded = static_cast<float>(source);
  switch (sampling) {
    case round_prefer_floor: return std::ceil(rounded - 0.5);
    case round_prefer_ceil: return std::floor(rounded + 0.5);
    case floor: return std::floor(rounded);
    case ceil: return std::ceil(rounded);
    default: return source;
  }
}

// The one scale that brings these axes within or around `bounds`.
double fitting_scale(const Resize& op, const Shape& lengths, std::span<const int64_t> bounds) {
  std::vector<double> scales;
  for (size_t i = 0; i < bounds.size(); ++i) {
    require(lengths[i] > 0, "axis {} is empty, and has no aspect ratio to keep", op.axes[i]);
    require(bounds[i] >= 0 && bounds[i] <= 1 << 30, "a size cannot be {}", bounds[i]);
    scales.push_back(static_cast<double>(bounds[i]) / static_cast<double>(lengths[i]));
  }
  return op.fit == Resize::Fit::not_larger ? std::ranges::min(scales) : std::ranges::max(scales);
}

Dims fitted_lengths(const Resize& op, const Dims& lengths, const Dims& bounds) {
  if (!is_static(lengths) || !is_static(bounds)) return unknown_dims(lengths.size());
  const double scale = fitting_scale(op, to_shape(lengths), to_shape(bounds));
  Dims fitted;
  for (const Dim& length : lengths) {
    fitted.emplace_back(std::llround(scale * static_cast<double>(length.value())));
  }
  return fitted;
}

// For every axis of the data.
std::vector<Stretch> stretches_of(const Resize& op, const Shape& input, const Shape& output,
                                  Arrays parameters) {
  std::vector<Stretch> stretches;
  for (size_t axis = 0; axis < input.size(); ++axis) {
    const auto new_length = static_cast<double>(output[axis]);
    stretches.push_back({static_cast<double>(input[axis]), new_length, new_length});
  }
  const Array& target = parameters[0];
  const size_t count = op.axes.size();
  for (size_t i = 0; i < count; ++i) {
    Stretch& stretch = stretches[op.axes[i]];
    if (target.type == element::f32) {
      stretch.unrounded_length = stretch.length * target.data<float>()[i];
    } else if (op.fit != Resize::Fit::stretch) {
      stretch.unrounded_length = stretch.length * fitting_scale(op, permute(input, op.axes),
                                                                {target.data<int64_t>(), count});
    }
    if (parameters.size() == 1) continue;
    stretch.region_start = parameters[1].data<double>()[i];
    stretch.region_end = parameters[1].data<double>()[count + i];
    for (const double fraction : {stretch.region_start, stretch.region_end}) {
      require(std::isfinite(static_cast<float>(fraction)), "the roi cannot hold {}", fraction);
    }
  }
  return stretches;
}

// Scales the weights to a sum of 1. A tap without weight would turn an infinity into NaN, so it
// takes half of the heaviest tap's work instead.
void normalize(std::span<int64_t> offsets, std::span<double> weights) {
  const double sum = std::accumulate(weights.begin(), weights.end(), 0.0);
  for (double& weight : weights) weight /= sum;
  const size_t heaviest = std::ranges::max_element(weights) - weights.begin();
  for (size_t tap = weights.size(); tap-- > 0;) {
    if (weights[tap] != 0) continue;
    offsets[tap] = offsets[heaviest];
    weights[tap] = weights[heaviest] /= 2;
  }
}

LineFilter filter_of(const Resize& op, element::Type type, const Stretch& stretch, int64_t block) {
  const bool is_cubic = op.sampling == Resize::Sampling::cubic;
  const bool crops = op.coordinates == Resize::Coordinates::tf_crop_and_resize;
  const double last = stretch.length - 1;
  const double shrink =
      op.antialiases ? std::min(stretch.unrounded_length / stretch.length, 1.0) : 1.0;
  const double radius = std::ceil((is_cubic ? 2 : 1) / shrink);
  const auto count = static_cast<int64_t>(stretch.new_length);
  const int64_t taps = op.interpolates() ? 2 * static_cast<int64_t>(radius) : 1;
  const auto offset_of = [&](double position) {
    return static_cast<int64_t>(std::clamp(position, 0.0, last)) * block;
  };
  const auto weight_at = [&](double distance) {
    return is_cubic ? cubic_weight<double>(distance * shrink, op.cubic_slope)
                    : std::max(1 - std::abs(distance * shrink), 0.0);
  };

  LineFilter filter{type, static_cast<int64_t>(stretch.length), count, block, taps};
  filter.offsets.resize(element_count(Shape{count, taps}));
  std::vector<double> weights(op.interpolates() ? filter.offsets.size() : 0);
  for (int64_t i = 0; i < count; ++i) {
    const double source = source_of(static_cast<double>(i), op.coordinates, stretch);
    if (crops && (source < 0 || source > last)) continue;
    filter.inside = {filter.inside.size() == 0 ? i : filter.inside.begin, i + 1};
    if (!op.interpolates()) {
      filter.offsets[i] = offset_of(snap(source, op.sampling));
      continue;
    }
    const double first = std::floor(source) - radius + 1;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const double position = first + static_cast<double>(tap);
      const bool is_dropped = op.excludes_outside && (position < 0 || position > last);
      filter.offsets[i * taps + tap] = offset_of(position);
      weights[i * taps + tap] = is_dropped ? 0 : weight_at(position - source);
    }
    normalize(std::span(filter.offsets).subspan(i * taps, taps),
              std::span(weights).subspan(i * taps, taps));
  }
  if (op.interpolates()) filter.weights = convert(make_tensor({count, taps}, weights), type);
  filter.doubles = taps == 1 && !crops && count == 2 * filter.length;
  for (int64_t i = 0; filter.doubles && i < count; ++i) {
    filter.doubles = filter.offsets[i] == i / 2 * block;
  }
  if (crops) filter.filler = convert(make_tensor<float>({}, {op.outside}), type);
  return filter;
}

}  // namespace

// From the innermost axis outwards: the passes over the largest arrays then have long blocks.
std::vector<ResamplingPass> Resize::passes(element::Type type, Shape input, const Shape& output,
                                           const Axes& order, Arrays parameters) const {
  const std::vector<Stretch> stretches = stretches_of(*this, input, output, parameters);
  const auto changes = [&](int64_t place) {
    const Stretch& stretch = stretches[order[place]];
    return stretch.unrounded_length != stretch.length || stretch.region_start != 0 ||
           stretch.region_end != 1;
  };
  const auto filter_at = [&](int64_t place) {
    const Shape nested = permute(input, order);
    return filter_of(*this, type, stretches[order[place]],
                     element_count(std::span(nested).subspan(place + 1)));
  };

  std::vector<ResamplingPass> passes;
  for (int64_t place = std::ssize(order) - 1; place >= 0; --place) {
    if (!changes(place)) continue;
    ResamplingPass& pass = passes.emplace_back(ResamplingPass{.rows = filter_at(place)});
    const int64_t innermost = place;
    // Blocks that are shorter than a vector are slow to filter, so do that where rows are fewest.
    if (place > 0 && changes(place - 1) &&
        (pass.rows.block >= 4 || !interpolates() ||
         output[order[place - 1]] <= input[order[place - 1]])) {
      pass.columns = std::exchange(pass.rows, filter_at(--place));
    }
    for (int64_t i = place; i <= innermost; ++i) input[order[i]] = output[order[i]];
    pass.output_shape = input;
    pass.lines = element_count(permute(input, {order.begin(), order.begin() + place}));
  }
  return passes;
}

ValueInfo Resize::infer(Inputs inputs) const {
  const ValueInfo &data = inputs[0], &target = inputs[1];
  const bool has_scales = target.type == element::f32;
  require((has_scales || target.type == element::i64) && target.rank() == 1 &&
              may_equal(target.shape[0], std::ssize(axes)),
          "expected {} scales or sizes, found {} {}", axes.size(), target.type, target.shape);
  if (inputs.size() > 2) {
    require(inputs[2].rank() == 1 && may_equal(inputs[2].shape[0], 2 * std::ssize(axes)),
            "the roi must be {} numbers, but its shape is {}", 2 * axes.size(), inputs[2].shape);
  }
  const Dims lengths = permute(data.shape, axes);
  Dims new_lengths = target.contents.value_or(unknown_dims(axes.size()));
  if (has_scales && target.constant) {
    std::ranges::transform(lengths, to_vector<float>(target.constant), new_lengths.begin(),
                           scale_length);
  } else if (fit != Fit::stretch && !axes.empty()) {
    new_lengths = fitted_lengths(*this, lengths, new_lengths);
  }
  Dims shape = data.shape;
  for (size_t i = 0; i < axes.size(); ++i) {
    require(lengths[i] != 0 || may_equal(new_lengths[i], 0), "axis {} is empty, and cannot grow",
            axes[i]);
    shape[axes[i]] = new_lengths[i];
  }
  return {interpolates() ? require_real(data.type) : data.type, std::move(shape)};
}

void Resize::evaluate(Arrays inputs, Arrays outputs) const {
  const Array &input = inputs[0], &output = outputs[0];
  const View view = output.view();
  Tensor current(input.type, input.view().shape, input.address);
  for (const ResamplingPass& pass : passes(input.type, input.view().shape, view.shape,
                                           all_axes(view.rank()), inputs.subspan(1))) {
    const Tensor next(input.type, pass.output_shape), scratch(element::u8, {pass.scratch_bytes()});
    pass.run(current.data(), next.data(), {0, pass.pieces()}, scratch.data());
    current = next;
  }
  StridedCopy(output.type, view, view).run(current.data(), output.address);
}

}  // namespace ferrule::ops
