#include <algorithm>

#include "formats/onnx/operators/families.hpp"
#include "formats/onnx/operators/ml_idioms.hpp"
#include "ops/coupling.hpp"

namespace ferrule::onnx {
namespace {

Value squared_lengths(Value rows) { return reduce(ReduceKind::sum, rows * rows, {1}); }

// Between each row of `x` and each of `others`, by one matrix product.
Value squared_distances(Value x, Value others) {
  const Value partial = dot_rows(x, others * -2) + transpose(squared_lengths(others), {1, 0});
  return apply(ops::kRelu, partial + squared_lengths(x));
}

Values lower_cdist(NodeContext& node) {
  const Value a = node.input(0), b = node.input(1);
  require(a.rank() == 2 && b.rank() == 2, "expected matrices, found {} and {}", a.shape(),
          b.shape());
  const Value squares = squared_distances(a, b);
  return {node.choice<bool>("metric", {{"sqeuclidean", false}, {"euclidean", true}}) ? sqrt(squares)
                                                                                     : squares};
}

Value radial_basis(Value x, Value vectors, double gamma) {
  // Distances by a product lose digits in proportion to the squared lengths. So measure from the
  // centre, and use f64 unless the exponent's error stays near 1e-5.
  constexpr double widest_in_f32 = 64;
  const Value centre = reduce(ReduceKind::mean, vectors, {0});
  const Value reach = reduce(ReduceKind::max, squared_lengths(vectors - centre), {0});
  const auto type = gamma * scalar_of(reach).value() <= widest_in_f32 ? element::f32 : element::f64;
  const auto centred = [&](Value rows) { return cast(rows, type) - cast(centre, type); };
  return exp(cast(squared_distances(centred(x), centred(vectors)), element::f32) * -gamma);
}

// [rows, support vectors].
Value similarities(NodeContext& node, Value x, int64_t vector_count) {
  const Value vectors = parameters(node, "support_vectors", {vector_count, -1});
  x = with_columns(x, vectors.shape()[1].value());
  auto numbers = node.list<Reals>("kernel_params");
  if (numbers.empty()) numbers.resize(3);
  require(numbers.size() == 3, "expected 3 kernel_params, found {}", numbers.size());
  const double gamma = numbers[0], offset = numbers[1], degree = numbers[2];

  enum class Kernel : uint8_t { linear, polynomial, radial, sigmoid };
  const auto kernel = node.choice<Kernel>("kernel_type", {{"LINEAR", Kernel::linear},
                                                          {"POLY", Kernel::polynomial},
                                                          {"RBF", Kernel::radial},
                                                          {"SIGMOID", Kernel::sigmoid}});
  if (kernel == Kernel::linear) return dot_rows(x, vectors);
  if (kernel == Kernel::radial) return radial_basis(x, vectors, gamma);
  const Value affine = shifted(dot_rows(x, vectors) * gamma, offset);
  if (kernel == Kernel::sigmoid) return apply(UnaryKind::tanh, affine);
  return apply(BinaryKind::power, affine, scalar_like(affine, degree));
}

// With no support vectors, the coefficients apply to the features themselves.
Value weighted_sums(NodeContext& node, Value x, int64_t columns) {
  node.ignore({"kernel_type", "kernel_params", "support_vectors", "prob_a", "prob_b"});
  const auto intercepts = node.get<Reals>("rho");
  require(!intercepts.empty(), "rho is empty");
  return dot_rows(x, parameters(node, "coefficients", {columns, -1})) + intercepts.front();
}

Values lower_svm_regressor(NodeContext& node) {
  const Value x = cast(as_rows(node.input(0)), element::f32);
  const int64_t vector_count = node.integer("n_supports", 0);
  require(vector_count >= 0, "there cannot be {} support vectors", vector_count);
  Value y = weighted_sums(node, vector_count == 0 ? x : similarities(node, x, vector_count), 1);
  if (node.flag("one_class")) {
    y = select(less(scalar_like(y, 0), y), scalar_like(y, 1), scalar_like(y, -1));
  }
  return {transformed(y, transform_of(node))};
}

// Every pair of classes has a duel, in the order 01, 02, ..., 12, ... A table of
// [classes, classes - 1] has a cell for each class against each of the others.
struct Duels {
  int64_t classes;
  /// The two cells of each duel, in the flattened table.
  Integers first_cells;
  Integers second_cells;

  explicit Duels(int64_t classes) : classes(classes) {
    for (int64_t first = 0; first < classes; ++first) {
      for (int64_t second = first + 1; second < classes; ++second) {
        first_cells.push_back(first * (classes - 1) + second - 1);
        second_cells.push_back(second * (classes - 1) + first);
      }
    }
  }

  int64_t count() const { return std::ssize(first_cells); }

  /// From the first class's share of each duel, a table of everyone's for each row.
  Value tabulate(Value shares) const {
    Integers sources(2 * count());
    for (int64_t duel = 0; duel < count(); ++duel) {
      sources[first_cells[duel]] = duel;
      sources[second_cells[duel]] = count() + duel;
    }
    return take(concat({shares, shares * -1 + 1}, 1), 1,
                reshape(integers(shares.graph(), sources), {classes, classes - 1}));
  }
};

Values lower_svm_classifier(NodeContext& node) {
  const Value x = cast(as_rows(node.input(0)), element::f32);
  const Value labels = class_labels(node, "classlabels_ints");
  const int64_t classes = labels.shape()[0].value();
  const Transform transform = transform_of(node);
  const auto counts = node.list<Integers>("vectors_per_class");
  int64_t vector_count = 0;
  for (const int64_t count : counts) {
    require(count >= 0 && !__builtin_add_overflow(vector_count, count, &vector_count),
            "a class cannot have {} support vectors", count);
  }
  if (vector_count == 0) {
    const Value scores = weighted_sums(node, x, classes);
    return {best_label(labels, scores), transformed(scores, transform)};
  }
  require(
      classes > 1 && std::ssize(counts) == classes,
      "expected support vectors for each of at least two classes, found {} counts for {} labels",
      counts.size(), classes);

  // What the vectors of each class say in each of its duels.
  const Value kernel = similarities(node, x, vector_count);
  const Value coefficients = parameters(node, "coefficients", {classes - 1, vector_count});
  const Value intercepts = parameters(node, "rho", {classes * (classes - 1) / 2});
  Values parts;
  for (int64_t first = 0; const int64_t count : counts) {
    parts.push_back(dot_rows(slice(kernel, 1, first, first + count),
                             slice(coefficients, 1, first, first + count)));
    first += count;
  }
  const Value cells = concat(parts, 1);
  const Duels duels(classes);
  const Value margins = take(cells, 1, integers(node.graph(), duels.first_cells)) +
                        take(cells, 1, integers(node.graph(), duels.second_cells)) + intercepts;

  const Value wins = duels.tabulate(cast(less(scalar_like(margins, 0), margins), element::f32));
  const Value label = best_label(labels, squeeze(reduce(ReduceKind::sum, wins, {2}), {2}));
  if (node.list<Reals>("prob_a").empty() && node.list<Reals>("prob_b").empty()) {
    return {label, transformed(classes == 2 ? mirrored(margins) : margins, transform)};
  }

  // Platt's scaling, kept from certainty as in LIBSVM.
  constexpr float least = 1e-7F;
  const Value odds = margins * (parameters(node, "prob_a", {duels.count()}) * -1) -
                     parameters(node, "prob_b", {duels.count()});
  const Value chances = apply({UnaryKind::clip, least, 1 - least}, apply(UnaryKind::sigmoid, odds));
  const Value probabilities = node.graph().add(ops::PairwiseCoupling{}, {duels.tabulate(chances)});
  return {label, transformed(probabilities, transform)};
}

constexpr Lowering kSupportVectorTable[] = {
    {"ai.onnx.ml.SVMClassifier", lower_svm_classifier, Halves::widened_throughout},
    {"ai.onnx.ml.SVMRegressor", lower_svm_regressor},
    {"com.microsoft.CDist", lower_cdist},
};

}  // namespace

extern constexpr Family kSupportVectorOperators = kSupportVectorTable;

}  // namespace ferrule::onnx
