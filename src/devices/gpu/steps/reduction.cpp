// Operators that total or count the elements of each lane. A `Reducer` says how to total them.
#include "ops/reduction.hpp"

#include <algorithm>

#include "devices/gpu/dialect.hpp"
#include "devices/gpu/steps/lane_groups.hpp"
#include "devices/gpu/steps/positions.hpp"
#include "ops/scanning.hpp"
#include "ops/sorting.hpp"
#include "ops/spread.hpp"

namespace ferrule::gpu {
namespace {

/// Pieces of source. Totals may be merged in any order.
struct Reducer {
  /// The type `Total`, of at most 16 bytes, and the initialiser of that of no elements.
  std::string type;
  std::string nothing;
  /// The body of a function of two totals, `a` and `b`.
  std::string merged;
  /// The initialiser of the total of one element, `value`, which is at position `j` of `lane`.
  std::string term = "value";
  /// The result, from the `total` of `count` elements.
  std::string finished = "total";

  void define_in(KernelBuilder& kernel) const {
    kernel.include(fmt::format(
        "typedef {} Total;\nFUNCTION Total merged(Total a, Total b) {{ {} }}\n", type, merged));
    kernel.define("NOTHING", nothing);
    kernel.define("TERM", term);
    kernel.define("FINISHED", finished);
  }
};

// Integers wrap, as `ops::Accumulator` does.
std::string accumulator_of(element::Type type) { return element::is_real(type) ? "float" : "u64"; }
Reducer sum_of(element::Type type) { return {accumulator_of(type), "0", "return a + b;"}; }
Reducer product_of(element::Type type) { return {accumulator_of(type), "1", "return a * b;"}; }

Reducer mean_of(element::Type type) {
  Reducer mean = sum_of(type);
  mean.finished = element::is_real(type)    ? "total / count"
                  : is_signed_integer(type) ? "(i64)total / max(count, 1)"
                                            : "total / max(count, 1)";
  return mean;
}

Reducer reducer_of(const ops::Reduce& op, element::Type type) {
  using enum ops::Reduce::Kind;
  const std::string own_type(value_type(type));
  switch (op.kind) {
    case sum: return sum_of(type);
    case mean: return mean_of(type);
    case product: return product_of(type);
    case min: return {own_type, greatest_of(type), "return LEAST(a, b);"};
    default: return {own_type, least_of(type), "return GREATEST(a, b);"};
  }
}

Reducer reducer_of(const ops::Spread& op, element::Type type) {
  if (op.kind == ops::Spread::Kind::variance) {
    Reducer variance = mean_of(type);
    variance.term = "(value - centre(lane)) * (value - centre(lane))";
    return variance;
  }
  if (op.kind == ops::Spread::Kind::log_sum_exp) {
    // As `ops::log_of_sum` has it.
    return {"struct { float peaks, others; }", "{0, 0}",
            "a.peaks += b.peaks; a.others += b.others; return a;",
            "{value == centre(lane) ? 1.0f : 0.0f,"
            " value == centre(lane) ? 0.0f : exp(value - centre(lane))}",
            "log1p(total.others + (total.peaks - 1))"};
  }
  // The squares are summed at three scales. The large or the small one is used where the plain one
  // has left the range of a float.
  return {"struct { float plain, large, small; }", "{0, 0, 0}",
          "a.plain += b.plain; a.large += b.large; a.small += b.small; return a;",
          "{value * value, value * 0x1p-80f * (value * 0x1p-80f),"
          " value * 0x1p90f * (value * 0x1p90f)}",
          "(total.plain > 0x1p120f ? sqrt(total.large) * 0x1p80f :"
          " total.plain < 0x1p-60f ? sqrt(total.small) * 0x1p-90f : sqrt(total.plain))"};
}

Reducer reducer_of(const ops::ArgExtreme& op, element::Type type) {
  constexpr std::string_view better = R"(
  if (a.index < 0 || b.index < 0) return a.index < 0 ? b : a;
  const bool is_tie = a.value == b.value || (a.value != a.value && b.value != b.value);
  return (is_tie ? a.index {} b.index : a.value {} b.value || a.value != a.value) ? a : b;
)";
  return {fmt::format("struct {{ {} value; int index; }}", value_type(type)), "{0, -1}",
          fmt::format(better, op.prefers_last ? '>' : '<',
                      op.kind == ops::ArgExtreme::Kind::max ? '>' : '<'),
          "{value, (int)j}", "total.index"};
}

Reducer reducer_of(const ops::RunningTotal& op, element::Type type) {
  if (op.kind == ops::RunningTotal::Kind::sum) return sum_of(type);
  if (op.kind == ops::RunningTotal::Kind::product) return product_of(type);
  return {"float", "-INFINITY",
          "return a == b ? a + 0.69314718f : fmax(a, b) + log1p(exp(-fabs(a - b)));"};
}

constexpr std::string_view kTotal = R"(
  LOCAL Total totals[THREADS];
  Total total = NOTHING;
  FOR_SHARE(j) {
#if READS_PARTS
    const Total term = ((GLOBAL Total*)partial_data)[lane * lane_length + j];
#else
    const x_type value = x(lane, j);
    const Total term = TERM;
#endif
    total = merged(total, term);
  }
  MERGE_MEMBERS(total, totals, merged);
#if WRITES_PARTS
  if (is_leader) ((GLOBAL Total*)partial_data)[lane * parts + part] = total;
#else
  if (is_leader) store(lane, FINISHED);
#endif
)";

// Where lanes are few and long, one launch totals their parts and a second one merges those.
Operand plan_totals(const Task& task, std::string_view name, const Axes& axes,
                    const Reducer& reducer) {
  const std::span<const Operand> inputs = task.node.inputs;
  const LaneGroups lanes(task.target.limits, inputs[0].view, axes);
  const Indexing by_lane{lanes.indexing()[0]};
  const int64_t parts = lanes.useful_parts();
  Operand result = task.allocate_result(lanes.layout().order);
  std::optional<Operand> partial;

  const auto launch = [&](bool is_first, bool is_last) {
    KernelBuilder kernel(task, name);
    reducer.define_in(kernel);
    kernel.define("READS_PARTS", !is_first);
    kernel.define("WRITES_PARTS", !is_last);
    kernel.number("count", lanes.layout().length);
    if (partial) kernel.read("partial", *partial, {});
    if (is_last) kernel.store(task, result, by_lane);
    if (!is_first) {
      return LaneGroups(task.target.limits, partial->view.axes(0, 2), {1}).launch(kernel, kTotal);
    }
    kernel.read("x", inputs[0], lanes.indexing());
    if (inputs.size() > 1) kernel.read("centre", inputs[1], by_lane);
    lanes.launch(kernel, kTotal, parts);
  };
  if (parts > 1) {
    partial = task.steps.allocate(element::u64, View::dense({lanes.layout().lanes(), parts, 2}));
    launch(true, false);
  }
  launch(parts == 1, true);
  return result;
}

Operand plan_reduce(const Task& task, const ops::Reduce& op) {
  return plan_totals(task, "reduce", op.axes, reducer_of(op, task.node.inputs[0].type));
}

Operand plan_spread(const Task& task, const ops::Spread& op) {
  return plan_totals(task, "spread", op.axes, reducer_of(op, task.node.inputs[0].type));
}

Operand plan_arg_extreme(const Task& task, const ops::ArgExtreme& op) {
  return plan_totals(task, "arg_extreme", {op.axis}, reducer_of(op, task.node.inputs[0].type));
}

// Each member totals one stretch of the lane, and goes over it again when it knows what precedes.
constexpr std::string_view kRunningTotal = R"(
  LOCAL Total totals[THREADS];
  const u32 stretch = (lane_length + members - 1) / members;
  const u32 begin = member * stretch, end = min(begin + stretch, lane_length);
  Total total = NOTHING;
  for (u32 j = begin; j < end; ++j) total = merged(total, x(lane, WALK(j)));
  totals[THREAD(0)] = total;
  BARRIER();

  total = NOTHING;
  for (int earlier = 0; earlier < member; ++earlier) total = merged(total, totals[SLOT(earlier)]);
  for (u32 j = begin; j < end; ++j) {
    const Total before = total;
    total = merged(total, x(lane, WALK(j)));
    store(lane, WALK(j), is_exclusive ? before : total);
  }
)";

Operand plan_running_total(const Task& task, const ops::RunningTotal& op) {
  const Operand& x = task.node.inputs[0];
  const LaneGroups lanes(task.target.limits, x.view, {op.axis});
  Operand result = task.allocate_result(lanes.layout().order);
  KernelBuilder kernel(task, "running_total");
  reducer_of(op, x.type).define_in(kernel);
  kernel.number("is_exclusive", op.is_exclusive);
  kernel.number("is_reversed", op.is_reversed);
  kernel.define("WALK(j)", "(is_reversed ? lane_length - 1 - (j) : (j))");
  kernel.read("x", x, lanes.indexing());
  kernel.store(task, result, lanes.indexing());
  lanes.launch(kernel, kRunningTotal);
  return result;
}

constexpr std::string_view kNonZero = R"(
  const int column = preceding(i);
  if (mask(i) == 0 || column >= columns) return;
  u32 rest = i;
  {}
)";

// An element's column is the number of true ones before it.
std::vector<Operand> plan_non_zero(const Task& task, const ops::NonZero& /*op*/) {
  const Shape& shape = task.node.inputs[0].shape();
  const int64_t size = element_count(shape);
  const std::array mask{task.steps.dense(task.node.inputs[0]).with(View::dense({size}))};
  const std::array counts{ValueInfo{element::i32, {size}}};
  const NodeTask counting{task.node.op, task.node.infos, mask, counts};
  const Operand preceding = plan_running_total({task.steps, task.target, counting, {element::i32}},
                                               {ops::RunningTotal::Kind::sum, 0, true});

  const Operand result = task.allocate_result({0, 1});
  KernelBuilder kernel(task, "non_zero");
  kernel.read("mask", mask[0], {Axes{0}});
  kernel.read("preceding", preceding, {Axes{0}});
  kernel.write("result", result, by_axis(result));
  kernel.number("columns", result.shape()[1]);
  Axes axes = all_axes(shape.size());
  std::ranges::reverse(axes);
  for (const int64_t axis : axes) kernel.number(fmt::format("length{}", axis), shape[axis]);
  kernel.launch_each(
      fmt::format(kNonZero,
                  for_axes(axes, "result_set({0}, column, rest % length{0}); rest /= length{0}; ")),
      size);
  return {result};
}

// An element's place in the result is the number of those that beat it. Most elements soon meet
// too many of those to have one.
constexpr std::string_view kTopK = R"(
  const int lane = i / full_length, index = i % full_length;
  const x_type own = x(lane, index);
  int place = 0;
  for (int j = 0; j < full_length && place < count; ++j) {
    const x_type other = x(lane, j);
    const bool is_greater = other > own || (other != other && own == own);
    const bool is_less = other < own || (own != own && other == other);
    place += is_greater || is_less ? is_less == TAKES_LEAST : j < index;
  }
  if (place == count) return;
  values_set(lane, place, own);
  indices_set(lane, place, index);
)";

std::vector<Operand> plan_top_k(const Task& task, const ops::TopK& op) {
  const Operand& x = task.node.inputs[0];
  const LaneGroups lanes(task.target.limits, x.view, {op.axis});
  const Operand values = task.allocate_result(lanes.layout().order);
  const Operand indices = task.steps.allocate(element::i64, values.view);
  KernelBuilder kernel(task, "top_k");
  kernel.define("TAKES_LEAST", op.takes_least);
  kernel.number("full_length", x.shape()[op.axis]);
  kernel.number("count", values.shape()[op.axis]);
  kernel.read("x", x, lanes.indexing());
  kernel.write("values", values, lanes.indexing());
  kernel.write("indices", indices, lanes.indexing());
  kernel.launch_each(kTopK, x.view.size());
  return {values, indices};
}

constexpr std::array kReductionTable{technique<ops::Reduce, plan_reduce>(),
                                     technique<ops::Spread, plan_spread>(),
                                     technique<ops::ArgExtreme, plan_arg_extreme>(),
                                     technique<ops::RunningTotal, plan_running_total>(),
                                     plain_technique<ops::NonZero, plan_non_zero>(),
                                     plain_technique<ops::TopK, plan_top_k>()};

}  // namespace

extern constexpr Techniques kReductionTechniques{kReductionTable};

}  // namespace ferrule::gpu
