#include "formats/onnx/operators/families.hpp"
#include "formats/onnx/operators/idioms.hpp"
#include "ops/scanning.hpp"
#include "ops/spread.hpp"

namespace ferrule::onnx {
namespace {

// These keep the reduced axes, and with no axes they act on each element alone.
template <ReduceKind Kind>
Value over(Value x, const Axes& axes) {
  return axes.empty() ? x : reduce(Kind, x, axes);
}

Value sum(Value x, const Axes& axes) { return over<ReduceKind::sum>(x, axes); }
Value l1_norm(Value x, const Axes& axes) { return sum(abs(x), axes); }
Value sum_of_squares(Value x, const Axes& axes) { return sum(x * x, axes); }
Value log_sum(Value x, const Axes& axes) { return log(sum(x, axes)); }

Value euclidean_norm(Value x, const Axes& axes) { return spread(ops::Spread::Kind::norm, x, axes); }

// Taking out the largest keeps exp from overflowing.
Value log_sum_exp(Value x, const Axes& axes) {
  const Value peak = over<ReduceKind::max>(x, axes);
  return peak + spread(ops::Spread::Kind::log_sum_exp, x, axes, peak);
}

// For formulas that need reals.
template <Value (*Formula)(Value, const Axes&)>
Value in_reals(Value x, const Axes& axes) {
  return cast(Formula(as_reals(x, element::f64), axes), x.type());
}

// The axes became an input in the opset `AxesInputSince`.
template <Value (*Formula)(Value, const Axes&), int64_t AxesInputSince = 18>
Values reduction(NodeContext& node) {
  const Value x = node.input(0);
  const Value given = node.optional_operand(1, "axes", AxesInputSince);
  const bool keeps_axes = node.flag("keepdims", true);
  const bool empty_means_all = !node.flag("noop_with_empty_axes");
  Axes axes = given && given.shape() != Dims{0} ? resolve_axes(given, x.rank()) : Axes();
  if (axes.empty() && empty_means_all) axes = all_axes(x.rank());
  const Value y = Formula(x, axes);
  return {keeps_axes ? y : squeeze(y, axes)};
}

template <ops::ArgExtreme::Kind Kind>
Values arg_extreme(NodeContext& node) {
  const Value x = node.input(0);
  const ops::ArgExtreme op{Kind, node.axis(x, 0), node.flag("select_last_index")};
  const Value indices = node.graph().add(op, {x});
  return {node.flag("keepdims", true) ? indices : squeeze(indices, {op.axis})};
}

constexpr Lowering kReducingTable[] = {
    {"ArgMax", arg_extreme<ops::ArgExtreme::Kind::max>},
    {"ArgMin", arg_extreme<ops::ArgExtreme::Kind::min>},
    {"ReduceL1", reduction<l1_norm>},
    {"ReduceL2", reduction<in_reals<euclidean_norm>>},
    {"ReduceLogSum", reduction<in_reals<log_sum>>},
    {"ReduceLogSumExp", reduction<in_reals<log_sum_exp>>},
    {"ReduceMax", reduction<over<ReduceKind::max>>},
    {"ReduceMean", reduction<over<ReduceKind::mean>>},
    {"ReduceMin", reduction<over<ReduceKind::min>>},
    {"ReduceProd", reduction<over<ReduceKind::product>>},
    {"ReduceSum", reduction<sum, 13>},
    {"ReduceSumSquare", reduction<sum_of_squares>},
};

}  // namespace

extern constexpr Family kReducingOperators = kReducingTable;

}  // namespace ferrule::onnx
