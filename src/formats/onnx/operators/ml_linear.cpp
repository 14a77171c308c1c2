#include "formats/onnx/operators/families.hpp"
#include "formats/onnx/operators/ml_idioms.hpp"

namespace ferrule::onnx {
namespace {

Value linear_scores(NodeContext& node, Value x, int64_t targets) {
  require(targets > 0, "there cannot be {} targets", targets);
  const Value products =
      dot_rows(cast(x, element::f32), parameters(node, "coefficients", {targets, -1}));
  if (node.list<Reals>("intercepts").empty()) return products;
  return products + parameters(node, "intercepts", {targets});
}

Values lower_linear_regressor(NodeContext& node) {
  const Value scores = linear_scores(node, as_rows(node.input(0)), node.integer("targets", 1));
  return {transformed(scores, transform_of(node))};
}

Values lower_linear_classifier(NodeContext& node) {
  node.ignore({"multi_class"});  // how it was trained; the transform says what follows from that
  const Value x = as_rows(node.input(0)), labels = class_labels(node, "classlabels_ints");
  int64_t columns = std::ssize(node.list<Reals>("intercepts"));
  if (columns == 0) {
    const int64_t features = x.shape()[1].value();
    columns = features == 0 ? 0 : std::ssize(node.get<Reals>("coefficients")) / features;
  }
  Value scores = linear_scores(node, x, columns);
  if (columns == 1 && labels.shape()[0] == 2) scores = mirrored(scores);
  return {best_label(labels, scores), transformed(scores, transform_of(node))};
}

// The result stays a matrix. Its keys belong to the model's output port.
Values lower_zip_map(NodeContext& node) {
  const Value keys = class_labels(node, "classlabels_int64s");
  const Value scores = cast(as_rows(node.input(0)), element::f32);
  return {with_columns(scores, keys.shape()[0].value())};
}

constexpr Lowering kLinearModelTable[] = {
    {"ai.onnx.ml.LinearClassifier", lower_linear_classifier, Halves::widened_throughout},
    {"ai.onnx.ml.LinearRegressor", lower_linear_regressor},
    {"ai.onnx.ml.ZipMap", lower_zip_map, Halves::kept},
};

}  // namespace

extern constexpr Family kLinearModelOperators = kLinearModelTable;

}  // namespace ferrule::onnx
