#include "runtime/model_cost.hpp"

#include <algorithm>
#include <unordered_map>

#include "graph/encoded_weights.hpp"
#include "ops/elementwise.hpp"
#include "ops/quantization.hpp"

namespace ferrule {
namespace {

constexpr int64_t kUsualImageSide = 224;
constexpr int64_t kUsualLength = 128;

int64_t usual_length(const PartialShape& shape, size_t axis) {
  const Dimension& bounds = shape[axis];
  int64_t length = axis == 0 ? 1 : shape.size() == 4 ? kUsualImageSide : kUsualLength;
  if (bounds.get_max_length() != Dimension::kUnbounded)
    length = std::min(length, bounds.get_max_length());
  return std::max(length, bounds.get_min_length());
}

int64_t usual_length(const Graph& graph, Dim::Symbol symbol) {
  return usual_length(graph.input_ports()[symbol.input].get_partial_shape(), symbol.axis);
}

/// Guesses each length once: a graph has few, and its values repeat them.
class UsualSizes {
 public:
  ValueInfo of(Value value) {
    ValueInfo info{value.type(), value.shape()};
    for (Dim& dim : info.shape) {
      if (dim.is_constant()) continue;
      const auto [entry, is_new] = guesses_.try_emplace(dim);
      if (is_new) entry->second = guess(dim, value.graph());
      dim = entry->second;
    }
    return info;
  }

 private:
  static Dim guess(const Dim& dim, const Graph& graph) {
    if (!dim.is_determined()) return kUsualLength;
    try {
      return max(dim.substitute([&](Dim::Symbol symbol) { return usual_length(graph, symbol); }),
                 0);
    } catch (const Error&) {
      // Usual lengths need not fit each other, as a decoder's past and mask must.
      return kUsualLength;
    }
  }

  struct Hash {
    size_t operator()(const Dim& dim) const { return dim.hash(); }
  };
  std::unordered_map<Dim, Dim, Hash> guesses_;
};

double bytes_of(const ValueInfo& info) {
  auto bytes = static_cast<double>(element::size_of(info.type));
  for (const Dim& dim : info.shape) bytes *= static_cast<double>(dim.value());
  return bytes;
}

double flops_of(const Op& op, Inputs inputs, const Shape& output) {
  try {
    return static_cast<double>(op.flops(inputs, output));
  } catch (const Error&) {
    return 0;  // the guessed lengths do not fit each other
  }
}

bool is_elementwise(const Op& op) {
  return op.is<ops::Unary, ops::Binary, ops::Quantize, ops::Dequantize>();
}

}  // namespace

double usual_bytes(Value value) { return bytes_of(UsualSizes().of(value)); }

ModelCost ModelCost::of(const Graph& optimized) {
  ModelCost cost;
  cost.is_nominal = !std::ranges::all_of(
      optimized.nodes(), [](const Node& node) { return is_static(node.outputs[0].shape); });
  UsualSizes sizes;
  std::vector<ValueInfo> infos(optimized.value_count());
  // Devices apply elementwise operators to a product, or to each other, on its way to memory.
  std::vector<bool> takes_epilogue(optimized.value_count());
  for (const Node& node : optimized.nodes()) {
    double written = 0;
    for (size_t i = 0; i < node.outputs.size(); ++i)
      written += bytes_of(infos[node.output(i).id()] = sizes.of(node.output(i)));
    if (!node.op.has_kernel() || is_encoded_weight(node.output())) continue;

    SmallVector<const ValueInfo*, 8> inputs;
    for (const Value input : node.inputs) inputs.push_back(&infos[input.id()]);
    const Shape shape = to_shape(infos[node.output().id()].shape);
    Step step{flops_of(node.op, {inputs}, shape), written, 0, node.first_value_id};
    takes_epilogue[node.output().id()] = step.flops > 0 || is_elementwise(node.op);
    if (is_elementwise(node.op) &&
        std::ranges::any_of(node.inputs, [&](Value v) { return takes_epilogue[v.id()]; }))
      continue;

    for (const Value input : node.inputs) {
      const Value stored = is_encoded_weight(input) ? input.input(0) : input;
      const double bytes = bytes_of(infos[stored.id()]);
      // Of a table, only the rows that are looked up are read.
      if (stored.constant()) step.weight_bytes += step.flops > 0 ? bytes : std::min(bytes, written);
      if (!stored.constant()) step.activation_bytes += bytes;
    }
    cost.steps.push_back(step);
  }
  for (const Value input : optimized.inputs()) cost.port_bytes += bytes_of(infos[input.id()]);
  for (const Value output : optimized.outputs()) cost.port_bytes += bytes_of(infos[output.id()]);
  return cost;
}

Shape usual_shape(const PartialShape& shape) {
  Shape lengths;
  for (size_t axis = 0; axis < shape.size(); ++axis) lengths.push_back(usual_length(shape, axis));
  return lengths;
}

ModelCost ModelCost::for_batch(int64_t size) const {
  const auto factor = static_cast<double>(size);
  ModelCost batch = *this;
  batch.port_bytes *= factor;
  for (Step& step : batch.steps) {
    step.flops *= factor;
    step.activation_bytes *= factor;
  }
  return batch;
}

ModelCost::Step ModelCost::total() const {
  Step sum;
  for (const Step& step : steps) {
    sum.flops += step.flops;
    sum.activation_bytes += step.activation_bytes;
    sum.weight_bytes += step.weight_bytes;
  }
  return sum;
}

}  // namespace ferrule
