#include "base/dispatch.hpp"
#include "ops/checks.hpp"
#include "ops/interpolation.hpp"
#include "ops/sampling.hpp"

namespace ferrule::ops {
namespace {

// Enough for a cubic filter in four dimensions, or a linear one in eight.
constexpr int64_t kMaxTaps = 256;
constexpr size_t kMaxSpatialRank = 8;

template <int64_t kValue>
constexpr std::integral_constant<int64_t, kValue> kFixed;

// The pixel that stands for one outside an axis, or -1 for a zero.
int64_t pad(const GridSample& op, int64_t pixel, int64_t length) {
  if (op.padding == GridSample::Padding::zeros) return -1;
  if (op.padding == GridSample::Padding::border || length == 1) {
    return std::clamp<int64_t>(pixel, 0, length - 1);
  }
  const int64_t repeat = op.coordinates == GridSample::Coordinates::edges ? 1 : 0;
  const int64_t period = 2 * (length - 1 + repeat), phase = (pixel % period + period) % period;
  return phase < length ? phase : period - repeat - phase;
}

// The pixels that a filter covers along one axis.
template <class T>
struct Footprint {
  int64_t first;
  std::array<T, 4> weights;

  [[gnu::always_inline]] static Footprint at(const GridSample& op, T coordinate, int64_t length,
                                             auto width) {
    using enum GridSample::Coordinates;
    const auto size = static_cast<T>(length);
    T x = op.coordinates == edges     ? ((coordinate + 1) * size - 1) / 2
          : op.coordinates == centres ? (coordinate + 1) / 2 * (size - 1)
                                      : coordinate;
    constexpr T far = 0x1p40;
    if (!(std::abs(x) < far)) x = x > 0 ? far : -far;  // NaN is outside too
    if (width == 1) return {static_cast<int64_t>(std::rint(x)), {1}};
    auto below = static_cast<int64_t>(x);
    below -= x < static_cast<T>(below) ? 1 : 0;
    const T part = x - static_cast<T>(below);
    if (width == 2) return {below, {1 - part, part}};
    const auto cubic = [](T distance) { return cubic_weight<T>(distance, -0.75); };
    return {below - 1, {cubic(part + 1), cubic(part), cubic(1 - part), cubic(2 - part)}};
  }
};

// `rank` and `width` may be compile-time constants, which unrolls the loops over taps.
template <class T>
void sample_points(const GridSample op, const Images& input, const T* grid, const Images& output,
                   Interval points, auto rank, auto width) {
  const int64_t *lengths = &input.view.shape[2], *strides = &input.view.strides[2];
  const int64_t channels = input.view.shape[1];
  const int64_t per_image = output.view.size() / (output.view.shape[0] * channels);
  const int64_t source_stride = input.view.strides[1], result_stride = output.view.strides[1];
  const int64_t point_stride = output.view.strides.back();
  int64_t taps = 1;
  for (int64_t axis = 0; axis < rank; ++axis) taps *= width;
  std::array<int64_t, kMaxTaps> offsets;
  std::array<T, kMaxTaps> weights;
  std::array<Footprint<T>, kMaxSpatialRank> footprints;

  const auto sample = [&](const T* point, const T* image, T* result) {
    bool is_inside = true;
    const int64_t axes = rank;
#pragma GCC unroll 3
    for (int64_t axis = 0; axis < axes; ++axis) {
      footprints[axis] = Footprint<T>::at(op, point[rank - 1 - axis], lengths[axis], width);
      is_inside &= footprints[axis].first >= 0 && footprints[axis].first + width <= lengths[axis];
    }
    const auto blend = [&](auto may_pad) {
      int64_t count = 0;
#pragma GCC unroll 16
      for (int64_t tap = 0; tap < taps; ++tap) {
        int64_t offset = 0, rest = tap;
        T weight = 1;
        bool counts = true;
#pragma GCC unroll 3
        for (int64_t axis = rank - 1; axis >= 0; --axis, rest /= width) {
          int64_t pixel = footprints[axis].first + rest % width;
          if (may_pad && (pixel < 0 || pixel >= lengths[axis])) {
            pixel = pad(op, pixel, lengths[axis]);
            counts &= pixel >= 0;
          }
          offset += pixel * strides[axis];
          weight *= footprints[axis].weights[rest % width];
        }
        offsets[count] = offset;
        weights[count] = weight;
        count += counts ? 1 : 0;
      }
      Blend<T>{offsets.data(), weights.data(), count}.apply(image, source_stride, result,
                                                            result_stride, channels);
    };
    is_inside ? blend(std::false_type()) : blend(std::true_type());
  };

  for (int64_t point = points.begin; point < points.end;) {
    const auto [index, first] = std::div(point, per_image);
    const T* image = static_cast<const T*>(input.address) + index * input.view.strides[0];
    T* result = static_cast<T*>(output.address) + index * output.view.strides[0];
    for (int64_t i = first; i < per_image && point < points.end; ++i, ++point) {
      sample(grid + point * rank, image, result + i * point_stride);
    }
  }
}

}  // namespace

int64_t GridSample::taps(size_t spatial_rank) const {
  return element_count(Shape(spatial_rank, static_cast<int64_t>(filter)));
}

void GridSample::sample(const Images& input, const void* grid, const Images& output,
                        Interval points) const {
  const int64_t rank = std::ssize(input.view.shape) - 2, width = static_cast<int64_t>(filter);
  visit_real(input.type, [&]<class T> {
    const auto run = [&](auto... sizes) {
      sample_points(*this, input, static_cast<const T*>(grid), output, points, sizes...);
    };
    if constexpr (std::same_as<T, float>) {
      if (rank == 2 && width == 1) return run(kFixed<2>, kFixed<1>);
      if (rank == 2 && width == 2) return run(kFixed<2>, kFixed<2>);
      if (rank == 2 && width == 4) return run(kFixed<2>, kFixed<4>);
      if (rank == 3 && width == 2) return run(kFixed<3>, kFixed<2>);
    }
    run(rank, width);
  });
}

ValueInfo GridSample::infer(Inputs inputs) const {
  const Dims &images = inputs[0].shape, &grid = inputs[1].shape;
  require(images.size() > 2 && grid.size() > 2 && may_equal(grid[0], images[0]) &&
              may_equal(grid.back(), std::ssize(images) - 2),
          "the grid {} does not suit the input {}", grid, images);
  const size_t rank = images.size() - 2;
  require(rank <= kMaxSpatialRank && taps(rank) <= kMaxTaps,
          "{} spatial axes are too many to sample with this filter", rank);
  require(std::count(images.begin() + 2, images.end(), 0) == 0, "the input {} has no pixels",
          images);
  Dims shape{images[0], images[1]};
  shape.insert(shape.end(), grid.begin() + 1, grid.end() - 1);
  return {require_real(common_type(inputs)), std::move(shape)};
}

void GridSample::evaluate(Arrays inputs, Arrays outputs) const {
  const Array &input = inputs[0], &output = outputs[0];
  sample({input.type, input.view(), input.address}, inputs[1].address,
         {output.type, output.view(), output.address}, {0, output.size() / output.shape[1]});
}

}  // namespace ferrule::ops
