// Operators that put their result together without computing on their inputs' elements.
#include "ops/assembly.hpp"

#include <algorithm>

#include "devices/gpu/steps/positions.hpp"
#include "ops/bit_cast.hpp"
#include "ops/cache_update.hpp"
#include "ops/generation.hpp"

namespace ferrule::gpu {
namespace {

// The body of the function that gives the position in [0, length) whose element `at` repeats.
std::string_view repeated_position(ops::Pad::Mode mode) {
  switch (mode) {
    case ops::Pad::Mode::constant: return "return at;";
    case ops::Pad::Mode::edge: return "return max(0, min(at, length - 1));";
    case ops::Pad::Mode::wrap: return "return at % length + (at % length < 0 ? length : 0);";
    default:
      return R"(
  const u32 period = max(2 * (u32)(length - 1), 1u), phase = (u32)abs(at) % period;
  return min(phase, period - phase);
)";
  }
}

constexpr std::string_view kPadAxis = R"(
  const int from{0} = repeated_position(at{0} - begin{0}, kept{0});
  is_inside = is_inside && from{0} >= 0 && from{0} < kept{0};
  offset += is_inside ? x_at{0}(from{0}) : 0;
)";

constexpr std::string_view kPad = R"(
  bool is_inside = true;
  int offset = 0;
  {}
  finish(is_inside ? x_load(offset) : filler());
)";

Operand plan_pad(const Task& task, const ops::Pad& op) {
  const Operand& x = task.node.inputs[0];
  const std::vector<int64_t> pads = to_vector<int64_t>(task.node.infos[1].constant);
  const Shape shape = task.node.output_shape();
  const Axes axes = all_axes(shape.size());
  KernelBuilder kernel(task, "pad");
  View cropped = x.view;
  for (const int64_t axis : axes) {
    const auto within = [&](int64_t at) { return std::clamp<int64_t>(at, 0, shape[axis]); };
    const Interval kept{within(pads[axis]), within(pads[axis] + x.shape()[axis])};
    require(kept.size() > 0 || op.mode == ops::Pad::Mode::constant,
            "axis {} has no elements to pad with", axis);
    cropped = cropped.sliced(axis, kept.begin - pads[axis], kept.size());
    kernel.number(fmt::format("begin{}", axis), kept.begin);
    kernel.number(fmt::format("kept{}", axis), kept.size());
  }
  kernel.include(fmt::format("FUNCTION int repeated_position(int at, int length) {{ {} }}\n",
                             repeated_position(op.mode)));
  kernel.read("x", x.with(cropped), by_axis(x));
  kernel.read("filler", task.node.inputs[2], {});
  return launch_each_position(task, kernel, fmt::format(kPad, for_axes(axes, kPadAxis)));
}

constexpr std::string_view kCacheUpdate = R"(
  i64 start = starts(at0);
  if (WRAPS) {{
    start = (start % full_length + full_length) % full_length;
  }} else if (start < 0 || start > latest) {{
    start = FAIL(start, latest + 1);
  }}
  int entry = at{axis} - (int)start;
  if (WRAPS && entry < 0) entry += full_length;
  const bool is_new = entry >= 0 && entry < count, is_zero = APPENDS && entry >= count;
  finish(is_new    ? entries_load(entries_at{axis}(entry){entries})
         : is_zero ? 0
                   : cache_load(cache_at{axis}(at{axis}){cache}));
)";

Operand plan_cache_update(const Task& task, const ops::CacheUpdate& op) {
  const Operand &cache = task.node.inputs[0], &entries = task.node.inputs[1];
  const int64_t length = task.node.output_shape()[op.axis], count = entries.shape()[op.axis];
  KernelBuilder kernel(task, "cache_update");
  kernel.check_indices();
  kernel.define("WRAPS", op.mode == ops::CacheUpdate::Mode::wrap);
  kernel.define("APPENDS", op.mode == ops::CacheUpdate::Mode::append);
  kernel.number("full_length", length);
  kernel.number("count", count);
  kernel.number("latest", std::min(cache.shape()[op.axis], length - count));
  kernel.read("cache", cache, by_axis(cache));
  kernel.read("entries", entries, by_axis(entries));
  kernel.read("starts", task.node.inputs[2], {Axes{0}});
  Axes others = all_axes(cache.view.rank());
  erase(others, op.axis);
  return launch_each_position(
      task, kernel,
      fmt::format(kCacheUpdate, fmt::arg("axis", op.axis),
                  fmt::arg("entries", for_axes(others, " + entries_at{0}(at{0})")),
                  fmt::arg("cache", for_axes(others, " + cache_at{0}(at{0})"))));
}

// Its inputs are known when it is planned, so they are parameters and need no memory.
Operand plan_range(const Task& task, const ops::Range& /*op*/) {
  const bool is_real = element::is_real(task.node.outputs[0].type);
  KernelBuilder kernel(task, "range");
  const auto pass = [&](const std::string& name, const Tensor& scalar) {
    if (is_real) return kernel.real(name, to_vector<float>(scalar).front());
    const int64_t number = to_vector<int64_t>(scalar).front();
    kernel.number(name + "_high", number >> 32);
    kernel.number(name + "_low", static_cast<int32_t>(number));
    kernel.define(name, fmt::format("((u64){0}_high << 32 | (u32){0}_low)", name));
  };
  pass("start", task.node.infos[0].constant);
  pass("delta", task.node.infos[2].constant);
  Operand result = task.allocate_result({0});
  kernel.store(task, result, {Axes{0}});
  kernel.launch_each(
      is_real ? "  store(i, fma((float)i, delta, start));" : "  store(i, start + i * delta);",
      result.view.size());
  return result;
}

// It copies integers, since a trip through `float` may change the bits of a 16-bit NaN.
std::vector<Operand> plan_bit_cast(const Task& task, const ops::BitCast& op) {
  const Operand& x = task.node.inputs[0];
  const Operand result = task.allocate_result(x.view.order());
  const element::Type bits = element::size_of(op.to) == 2 ? element::u16 : op.to;
  task.steps.copy({bits, x.view, x.address}, {bits, result.view, result.address});
  return {result};
}

constexpr std::array kAssemblyTable{
    technique<ops::Pad, plan_pad>(), technique<ops::CacheUpdate, plan_cache_update>(),
    technique<ops::Range, plan_range>(), plain_technique<ops::BitCast, plan_bit_cast>()};

}  // namespace

extern constexpr Techniques kAssemblyTechniques{kAssemblyTable};

}  // namespace ferrule::gpu
