#include "formats/onnx/operators/ml_idioms.hpp"

#include <algorithm>
#include <numbers>

#include "ops/scanning.hpp"

namespace ferrule::onnx {
namespace {

// Scores of about zero take no part, and stay zero.
Value softmax_of_nonzero(Value scores) {
  const Value is_zero = less_equal(abs(scores), scalar_like(scores, 1e-7));
  const Value shares = softmax(select(is_zero, scalar_like(scores, -ops::kInfinity), scores), 1);
  return select(is_zero, scalar_like(scores, 0), shares);
}

// By Winitzki's approximation of the inverse of erf, as in ONNX's reference and ONNX Runtime.
Value probit(Value probabilities) {
  constexpr double a = 0.147;
  const Value x = cast(probabilities, element::f64) * 2 - 1;
  const Value logarithm = log(x * x * -1 + 1);
  const Value middle = logarithm * 0.5 + 2 / (std::numbers::pi * a);
  const Value size = sqrt((sqrt(middle * middle - logarithm * (1 / a)) - middle) * 2);
  return cast(apply(UnaryKind::sign, x) * size, probabilities.type());
}

}  // namespace

Tensor one_of(std::string_view what, std::initializer_list<Tensor> alternatives) {
  const auto is_given = [](const Tensor& tensor) { return static_cast<bool>(tensor); };
  const int64_t given = std::ranges::count_if(alternatives, is_given);
  require(given == 1, "expected one list of {}, found {}", what, given);
  return *std::ranges::find_if(alternatives, is_given);
}

Value parameters(NodeContext& node, std::string_view name, const Shape& shape) {
  const auto numbers = node.get<Reals>(name);
  const Value vector = node.graph().add_constant(make_tensor({std::ssize(numbers)}, numbers));
  return concerning(name, [&] { return reshape(vector, shape); });
}

Value as_rows(Value x) {
  require(x.rank() == 1 || x.rank() == 2, "expected a row or a matrix, found {}", x.shape());
  return x.rank() == 1 ? unsqueeze(x, {0}) : x;
}

Value with_columns(Value x, int64_t count) {
  require(x.rank() > 0 && may_equal(x.shape().back(), count), "expected {} columns, found {}",
          count, x.shape());
  if (x.shape().back().is_constant()) return x;
  return reshape(x, concat({lengths_of(x, 0, x.rank() - 1), integers(x.graph(), {count})}, 0));
}

Value dot_rows(Value x, Value others) { return matmul(x, transpose(others, {1, 0})); }

Transform transform_of(NodeContext& node) {
  return node.choice<Transform>("post_transform", {{"NONE", Transform::none},
                                                   {"SOFTMAX", Transform::softmax},
                                                   {"LOGISTIC", Transform::logistic},
                                                   {"SOFTMAX_ZERO", Transform::softmax_zero},
                                                   {"PROBIT", Transform::probit}});
}

Value transformed(Value scores, Transform transform) {
  switch (transform) {
    case Transform::softmax: return softmax(scores, 1);
    case Transform::logistic: return apply(UnaryKind::sigmoid, scores);
    case Transform::softmax_zero: return softmax_of_nonzero(scores);
    case Transform::probit: return probit(scores);
    default: return scores;
  }
}

Value class_labels(NodeContext& node, std::string_view integers_name) {
  return node.graph().add_constant(
      one_of("class labels", {find_vector<Integers>(node, integers_name),
                              find_vector<Strings>(node, "classlabels_strings")}));
}

Value mirrored(Value score) { return concat({score * -1, score}, 1); }

Value best_label(Value labels, Value scores) {
  require(may_equal(labels.shape()[0], scores.shape()[1]), "there are {} labels for {} scores",
          labels.shape()[0], scores.shape()[1]);
  const Value best = scores.graph().add(ops::ArgExtreme{ops::ArgExtreme::Kind::max, 1}, {scores});
  return take(labels, 0, squeeze(best, {1}));
}

}  // namespace ferrule::onnx
