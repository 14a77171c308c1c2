#include "devices/gpu/steps/positions.hpp"
#include "ops/pooling.hpp"

namespace ferrule::gpu {
namespace {

constexpr std::string_view kTapsBefore = R"(
FUNCTION int taps_before(int distance, int dilation, int size) {
  return distance <= 0 ? 0 : min((distance - 1) / dilation + 1, size);
}
)";

// The taps from `first` up to `end` lie within the input.
constexpr std::string_view kPoolAxis = R"(
  const int start{0} = at{0} * stride{0} - pad{0};
  const int first{0} = taps_before(-start{0}, dilation{0}, size{0});
  const int end{0} = taps_before(length{0} - start{0}, dilation{0}, size{0});
  count *= COUNTS_PADS ? taps_before(padded{0} - pad{0} - start{0}, dilation{0}, size{0})
                       : end{0} - first{0};
)";

constexpr std::string_view kPool = R"(
  float count = 1;
  {axes}
  float total = IS_MAX ? -INFINITY : 0;
  {loops} {{
    const float value = x(at0, at1{taps});
    total = IS_MAX ? GREATEST(total, value) : total + value;
  }}
  finish(IS_MAX ? total : total / count);
)";

Operand plan_pool(const Task& task, const ops::Pool& op) {
  const Operand& x = task.node.inputs[0];
  KernelBuilder kernel(task, "pool");
  kernel.include(kTapsBefore);
  kernel.define("IS_MAX", op.kind == ops::Pool::Kind::max);
  kernel.define("COUNTS_PADS", op.kind == ops::Pool::Kind::average_with_padding);
  kernel.read("x", x, by_axis(x));
  const Axes axes = spatial_axes(x.view.rank());
  const std::vector<ops::WindowAxis> windows = op.window.resolve(x.shape());
  for (const int64_t axis : axes) {
    const ops::WindowAxis& window = windows[axis - 2];
    const auto name = [&](std::string_view word) { return fmt::format("{}{}", word, axis); };
    kernel.number(name("length"), x.shape()[axis]);
    kernel.number(name("padded"), window.pad_begin + x.shape()[axis] + window.pad_end);
    kernel.number(name("pad"), window.pad_begin);
    kernel.number(name("size"), window.size);
    kernel.number(name("stride"), window.stride);
    kernel.define(name("dilation"), window.dilation);  // mostly 1, which spares the divisions
  }
  const std::string loops =
      for_axes(axes, "for (int tap{0} = first{0}; tap{0} < end{0}; ++tap{0}) ");
  return launch_each_position(
      task, kernel,
      fmt::format(kPool, fmt::arg("axes", for_axes(axes, kPoolAxis)), fmt::arg("loops", loops),
                  fmt::arg("taps", for_axes(axes, ", start{0} + tap{0} * dilation{0}"))));
}

constexpr std::array kWindowTable{technique<ops::Pool, plan_pool>()};

}  // namespace

extern constexpr Techniques kWindowTechniques{kWindowTable};

}  // namespace ferrule::gpu
