// Operators that read between the pixels of an image.
#include "ops/resize.hpp"

#include "devices/gpu/steps/positions.hpp"
#include "ops/sampling.hpp"

namespace ferrule::gpu {
namespace {

constexpr std::string_view kNearest = "  finish(x_load(0{kept}{taps}));";

constexpr std::string_view kInterpolate = R"(
  float sum = 0;
  {loops}
    sum += {weights}x_load(0{kept}{taps});
  finish(sum);
)";

// Nothing if the axis stays as it is.
std::optional<ops::LineFilter> filter_along(const NodeTask& node, const ops::Resize& op,
                                            int64_t axis) {
  const Tensor target = continuous(node.infos[1].constant);
  const std::array parameters{array_of(target)};
  std::vector<ops::ResamplingPass> passes =
      op.passes(element::f32, node.inputs[0].shape(), node.output_shape(), {axis}, parameters);
  if (passes.empty()) return std::nullopt;
  return std::move(passes.front().rows);
}

// All axes are resized in one launch. The positions and weights of the taps are the host's tables.
Operand plan_resize(const Task& task, const ops::Resize& op) {
  const Operand& x = task.node.inputs[0];
  KernelBuilder kernel(task, "resize");
  kernel.read("x", x, by_axis(x));
  const auto read_table = [&](std::string_view name, int64_t axis, const Tensor& table) {
    const Operand operand = task.steps.constant(table);
    kernel.read(fmt::format("{}{}", name, axis), operand, by_axis(operand));
  };

  Axes kept, resized;
  for (const int64_t axis : all_axes(x.view.rank())) {
    const std::optional<ops::LineFilter> filter = filter_along(task.node, op, axis);
    (filter ? resized : kept).push_back(axis);
    if (!filter) continue;
    const Tensor sources = make_tensor({filter->new_length, filter->taps}, filter->offsets);
    read_table("source", axis, convert(sources, element::i32));
    if (op.interpolates()) read_table("weight", axis, filter->weights);
    // Unless it follows the shape, a constant count lets the loop unroll.
    const std::string taps = fmt::format("taps{}", axis);
    op.antialiases ? kernel.number(taps, filter->taps) : kernel.define(taps, filter->taps);
  }

  const std::string body = fmt::format(
      fmt::runtime(op.interpolates() ? kInterpolate : kNearest),
      fmt::arg("loops", for_axes(resized, "for (int tap{0} = 0; tap{0} < taps{0}; ++tap{0}) ")),
      fmt::arg("weights", for_axes(resized, "weight{0}(at{0}, tap{0}) * ")),
      fmt::arg("kept", for_axes(kept, " + x_at{0}(at{0})")),
      fmt::arg("taps", for_axes(resized, op.interpolates() ? " + x_at{0}(source{0}(at{0}, tap{0}))"
                                                           : " + x_at{0}(source{0}(at{0}, 0))")));
  return launch_each_position(task, kernel, body);
}

bool is_uncropped(const Node& node) {
  return node.op.as<ops::Resize>()->coordinates != ops::Resize::Coordinates::tf_crop_and_resize;
}

// These follow ops/grid_sample.cpp.
constexpr std::string_view kFootprints = R"(
FUNCTION float in_pixels(float coordinate, int length) {
  /* `fma` rounds the product by itself, as the host does, so that the nearest pixel is the same. */
  const float x = TO_EDGES     ? (fma(coordinate + 1, (float)length, 0.0f) - 1) / 2
                  : TO_CENTRES ? fma((coordinate + 1) / 2, (float)length - 1, 0.0f)
                               : coordinate;
  return fabs(x) < 0x1p40f ? x : x > 0 ? 0x1p40f : -0x1p40f;
}

/* -1 stands for a zero. */
FUNCTION int pixel_of(float x, int tap, int length) {
  const i64 pixel = (i64)(WIDTH == 1 ? rint(x) : floor(x)) + tap - (WIDTH - 1) / 2;
  if (pixel >= 0 && pixel < length) return pixel;
  if (PADS_WITH_ZEROS) return -1;
  if (!REFLECTS || length == 1) return pixel < 0 ? 0 : length - 1;
  const i64 period = 2 * (i64)(length - 1 + TO_EDGES), phase = (pixel % period + period) % period;
  return phase < length ? phase : period - TO_EDGES - phase;
}

FUNCTION float weight_of(float x, int tap) {
  const float d = fabs(x - floor(x) - (tap - (WIDTH - 1) / 2));
  if (WIDTH < 4) return WIDTH == 1 ? 1 : 1 - d;
  return d <= 1 ? (1.25f * d - 2.25f) * d * d + 1 : (((d - 5) * d + 8) * d - 4) * -0.75f;
}
)";

constexpr std::string_view kSampleAxis = R"(
  for (int tap{0} = 0, pixel{0}; tap{0} < WIDTH; ++tap{0})
    if ((pixel{0} = pixel_of(place{0}, tap{0}, length{0})) >= 0)
)";

constexpr std::string_view kGridSample = R"(
  {places}
  float sum = 0;
  {loops}
      sum += {weights}x(at0, at1{pixels});
  finish(sum);
)";

Operand plan_grid_sample(const Task& task, const ops::GridSample& op) {
  const Operand &x = task.node.inputs[0], &grid = task.node.inputs[1];
  KernelBuilder kernel(task, "grid_sample");
  kernel.define("WIDTH", static_cast<int64_t>(op.filter));
  kernel.define("TO_EDGES", op.coordinates == ops::GridSample::Coordinates::edges);
  kernel.define("TO_CENTRES", op.coordinates == ops::GridSample::Coordinates::centres);
  kernel.define("PADS_WITH_ZEROS", op.padding == ops::GridSample::Padding::zeros);
  kernel.define("REFLECTS", op.padding == ops::GridSample::Padding::reflection);
  kernel.include(kFootprints);
  kernel.read("x", x, by_axis(x));
  kernel.read("grid", grid, by_axis(grid));
  const Axes axes = spatial_axes(x.view.rank());
  for (const int64_t axis : axes) kernel.number(fmt::format("length{}", axis), x.shape()[axis]);
  kernel.define("COORDINATE(axis)",
                fmt::format("grid(at0, {}{} - axis)",
                            for_axes(spatial_axes(grid.view.rank()), "at{0}, "), axes.back()));
  const std::string places =
      for_axes(axes, "const float place{0} = in_pixels(COORDINATE({0}), length{0}); ");
  return launch_each_position(
      task, kernel,
      fmt::format(kGridSample, fmt::arg("places", places),
                  fmt::arg("loops", for_axes(axes, kSampleAxis)),
                  fmt::arg("weights", for_axes(axes, "weight_of(place{0}, tap{0}) * ")),
                  fmt::arg("pixels", for_axes(axes, ", pixel{0}"))));
}

constexpr std::array kResizeTable{technique<ops::Resize, plan_resize>(is_uncropped),
                                  technique<ops::GridSample, plan_grid_sample>()};

}  // namespace

extern constexpr Techniques kResizeTechniques{kResizeTable};

}  // namespace ferrule::gpu
