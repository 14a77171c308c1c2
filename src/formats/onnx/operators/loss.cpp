#include "formats/onnx/operators/families.hpp"
#include "formats/onnx/operators/idioms.hpp"
#include "formats/onnx/operators/normalization.hpp"
#include "ops/indexing.hpp"

namespace ferrule::onnx {
namespace {

enum class Reduction : uint8_t { mean, sum, none };

// Of log-probabilities with the classes on axis 1. The labels and weights are the node's inputs.
Value negative_log_likelihood(NodeContext& node, Value scores) {
  Graph& graph = node.graph();
  const Value given = node.input(1), class_weights = node.optional_input(2);
  Dims samples = scores.shape();
  samples.erase(samples.begin() + 1);
  require(!element::is_real(given.type()) && std::ranges::equal(given.shape(), samples, may_equal),
          "the labels must be integers of the shape {}, not {} {}", samples, given.type(),
          given.shape());
  // Where lengths are dynamic, the reshapes fail for labels or weights that do not suit the scores.
  const Value shape = concat({length_of(scores, 0), lengths_of(scores, 2, scores.rank())}, 0);
  Value labels = reshape(cast(given, element::i64), shape);

  Value is_ignored;
  if (const auto index = node.find<int64_t>("ignore_index")) {
    is_ignored = equal(labels, as_scalar(integers(graph, {*index})));
  }
  const auto counted = [&](Value x) {
    return is_ignored ? select(is_ignored, scalar_like(x, 0), x) : x;
  };
  labels = counted(labels);

  const Value weights = class_weights
                            ? take(reshape(class_weights, length_of(scores, 1)), 0, labels)
                            : expand(scalar_like(scores, 1), shape);
  const Value chosen =
      squeeze(graph.add(ops::GatherElements{1}, {scores, unsqueeze(labels, {1})}), {1});
  const Value losses = counted(apply(UnaryKind::negate, chosen) * weights);

  const auto total = [](Value x) {
    return as_scalar(reduce(ReduceKind::sum, x, all_axes(x.rank())));
  };
  const auto reduction = node.choice<Reduction>(
      "reduction", {{"mean", Reduction::mean}, {"sum", Reduction::sum}, {"none", Reduction::none}});
  if (reduction == Reduction::none) return losses;
  return reduction == Reduction::sum ? total(losses) : total(losses) / total(counted(weights));
}

Value scores_of(NodeContext& node) {
  const Value scores = node.input(0);
  require(scores.rank() >= 2, "the scores {} have no axis of classes", scores.shape());
  return scores;
}

Values lower_negative_log_likelihood(NodeContext& node) {
  return {negative_log_likelihood(node, scores_of(node))};
}

Values lower_softmax_cross_entropy(NodeContext& node) {
  const Value log_probabilities = log_softmax(scores_of(node), 1);
  return {negative_log_likelihood(node, log_probabilities), log_probabilities};
}

constexpr Lowering kLossTable[] = {
    {"NegativeLogLikelihoodLoss", lower_negative_log_likelihood},
    {"SoftmaxCrossEntropyLoss", lower_softmax_cross_entropy, Halves::widened_throughout},
};

}  // namespace

extern constexpr Family kLossOperators = kLossTable;

}  // namespace ferrule::onnx
