// All axes are resized in one launch. The positions and weights of the taps are the host's tables.
#include "ops/resize.hpp"

#include "devices/gpu/steps/positions.hpp"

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

constexpr std::array kResizeTable{technique<ops::Resize, plan_resize>(is_uncropped)};

}  // namespace

extern constexpr Techniques kResizeTechniques{kResizeTable};

}  // namespace ferrule::gpu
