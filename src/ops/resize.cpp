#include "ops/resize.hpp"

#include <algorithm>
#include <cmath>

#include "base/dispatch.hpp"
#include "base/strided_copy.hpp"
#include "ops/checks.hpp"
#include "ops/lanes.hpp"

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

// An output position is a blend of two neighbours in the input.
struct Sample {
  int64_t first;
  double weight_of_second;
  bool is_outside;
};

std::vector<Sample> samples_of(const Resize& op, const Stretch& stretch) {
  const double last = stretch.length - 1;
  std::vector<Sample> samples(static_cast<size_t>(stretch.new_length));
  for (size_t i = 0; i < samples.size(); ++i) {
    const double source = source_of(static_cast<double>(i), op.coordinates, stretch);
    const double within = std::clamp(snap(source, op.sampling), 0.0, last);
    samples[i] = {static_cast<int64_t>(within), within - std::floor(within),
                  !op.region.empty() && (source < 0 || source > last)};
  }
  return samples;
}

Tensor resample(const Array& input, int64_t axis, const std::vector<Sample>& samples,
                float outside) {
  Shape shape = input.view().shape;
  shape[axis] = std::ssize(samples);
  Tensor result(input.type, std::move(shape));
  const Lanes lanes(input, axis);
  visit_real(input.type, [&]<class T> {
    T* row = result.data<T>();
    for (int64_t outer = 0; outer < lanes.outer; ++outer) {
      for (const auto [first, weight, is_outside] : samples) {
        const T* a = input.data<T>() + (outer * lanes.length + first) * lanes.inner;
        const T* b = a + lanes.inner;
        for (int64_t i = 0; i < lanes.inner; ++i) {
          row[i] = is_outside ? outside : weight == 0 ? a[i] : (1 - weight) * a[i] + weight * b[i];
        }
        row += lanes.inner;
      }
    }
  });
  return result;
}

}  // namespace

ValueInfo Resize::infer(Inputs inputs) const {
  const ValueInfo &data = inputs[0], &target = inputs[1];
  const bool has_scales = target.type == element::f32;
  require((has_scales || target.type == element::i64) && target.rank() == 1 &&
              may_equal(target.shape[0], std::ssize(axes)),
          "expected {} scales or sizes, found {} {}", axes.size(), target.type, target.shape);
  const auto scales =
      has_scales && target.constant ? to_vector<float>(target.constant) : std::vector<float>();
  Dims shape = data.shape;
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim& length = data.shape[axes[i]];
    Dim& new_length = shape[axes[i]];
    new_length = target.contents ? (*target.contents)[i] : Dim::unknown();
    if (!scales.empty()) new_length = scale_length(length, scales[i]);
    require(length != 0 || may_equal(new_length, 0), "axis {} is empty, and cannot grow", axes[i]);
  }
  return {require_real(data.type), std::move(shape)};
}

// One axis at a time, from the last: the passes over the largest arrays then have long rows.
void Resize::evaluate(Arrays inputs, Arrays outputs) const {
  const Array &target = inputs[1], &output = outputs[0];
  Array current = inputs[0];
  Tensor resampled;
  for (size_t i = axes.size(); i-- > 0;) {
    const auto length = static_cast<double>(current.shape[axes[i]]);
    const auto new_length = static_cast<double>(output.shape[axes[i]]);
    Stretch stretch{length, new_length,
                    target.type == element::f32 ? length * target.data<float>()[i] : new_length};
    if (!region.empty()) {
      stretch.region_start = region[i];
      stretch.region_end = region[axes.size() + i];
    }
    if (stretch.unrounded_length == length && stretch.region_start == 0 && stretch.region_end == 1)
      continue;
    resampled = resample(current, axes[i], samples_of(*this, stretch), outside);
    current = array_of(resampled);
  }
  StridedCopy(output.type, output.view(), output.view()).run(current.address, output.address);
}

}  // namespace ferrule::ops
