// Operators that normalise each lane. They read it three times, the last two from the cache.
#include "devices/gpu/steps/lane_groups.hpp"
#include "ops/normalization.hpp"

namespace ferrule::gpu {
namespace {

constexpr std::string_view kSum = "#define SUM(a, b) ((a) + (b))\n";

// A NaN that `fmax` passes over still reaches every element, through the sum.
constexpr std::string_view kSoftmax = R"(
  LOCAL float totals[THREADS];
  float peak = -INFINITY;
  FOR_SHARE(j) peak = fmax(peak, x(lane, j));
  MERGE_MEMBERS(peak, totals, fmax);

  float sum = 0;
  FOR_SHARE(j) sum += exp(x(lane, j) - peak);
  MERGE_MEMBERS(sum, totals, SUM);

  const float factor = 1.0f / sum;
  FOR_SHARE(j) store(lane, j, exp(x(lane, j) - peak) * factor);
)";

// Elements are measured from the first, so a mean far from zero costs no precision.
constexpr std::string_view kLayerNorm = R"(
  LOCAL float totals[THREADS];
  float origin = 0, mean = 0;
#if SUBTRACTS_MEAN
  if (lane_length > 0) origin = x(lane, 0);
  FOR_SHARE(j) mean += x(lane, j) - origin;
  MERGE_MEMBERS(mean, totals, SUM);
  mean /= lane_length;
#endif

  float squares = 0;
  FOR_SHARE(j) {
    const float deviation = x(lane, j) - origin - mean;
    squares += deviation * deviation;
  }
  MERGE_MEMBERS(squares, totals, SUM);

  const float factor = 1.0f / sqrt(squares / lane_length + epsilon);
  FOR_SHARE(j) store(lane, j, (x(lane, j) - origin - mean) * factor * scale(j) + bias(j));
)";

Operand plan_rows(const Task& task, KernelBuilder& kernel, int64_t axis, std::string_view body) {
  const Operand& x = task.node.inputs[0];
  const LaneGroups lanes(task.target.limits, x.view, {axis});
  Operand result = task.allocate_result(lanes.layout().order);
  kernel.read("x", x, lanes.indexing());
  kernel.store(task, result, lanes.indexing());
  kernel.include(kSum);
  lanes.launch(kernel, body);
  return result;
}

Operand plan_softmax(const Task& task, const ops::Softmax& op) {
  KernelBuilder kernel(task, "softmax");
  return plan_rows(task, kernel, op.axis, kSoftmax);
}

Operand plan_layer_norm(const Task& task, const ops::LayerNorm& op) {
  const std::span<const Operand> inputs = task.node.inputs;
  KernelBuilder kernel(task, "layer_norm");
  kernel.define("SUBTRACTS_MEAN", op.subtracts_mean);
  kernel.real("epsilon", op.epsilon);
  inputs.size() > 1 ? kernel.read("scale", inputs[1], {Axes{0}}) : kernel.define("scale(j)", 1);
  inputs.size() > 2 ? kernel.read("bias", inputs[2], {Axes{0}}) : kernel.define("bias(j)", "0");
  return plan_rows(task, kernel, std::ssize(inputs[0].shape()) - 1, kLayerNorm);
}

constexpr std::array kRowTable{technique<ops::Softmax, plan_softmax>(),
                               technique<ops::LayerNorm, plan_layer_norm>()};

}  // namespace

extern constexpr Techniques kRowTechniques{kRowTable};

}  // namespace ferrule::gpu
