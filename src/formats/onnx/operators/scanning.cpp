#include "ops/scanning.hpp"

#include "formats/onnx/operators/families.hpp"
#include "formats/onnx/operators/idioms.hpp"

namespace ferrule::onnx {
namespace {

using TotalKind = ops::RunningTotal::Kind;

template <TotalKind Kind>
Values running_total(NodeContext& node) {
  const Value x = node.input(0);
  const int64_t axis = resolve_axes(as_scalar(node.input(1)), x.rank()).front();
  const ops::RunningTotal op{Kind, axis, node.flag("exclusive"), node.flag("reverse")};
  return {node.graph().add(op, {x})};
}

Values lower_log_cum_sum_exp(NodeContext& node) {
  const Value x = node.input(0);
  return {node.graph().add(ops::RunningTotal{TotalKind::log_sum_exp, node.axis(x, 0)}, {x})};
}

constexpr Lowering kScanningTable[] = {
    {"CumProd", running_total<TotalKind::product>},
    {"CumSum", running_total<TotalKind::sum>},
    {"LogCumSumExp", lower_log_cum_sum_exp},
};

}  // namespace

extern constexpr Family kScanningOperators = kScanningTable;

}  // namespace ferrule::onnx
