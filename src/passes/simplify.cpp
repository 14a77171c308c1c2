#include <algorithm>
#include <cmath>

#include "ops/assembly.hpp"
#include "ops/matmul.hpp"
#include "ops/shapes.hpp"
#include "ops/views.hpp"
#include "passes/pattern.hpp"
#include "passes/rules.hpp"

namespace ferrule::rules {
namespace {

using BinaryKind = ops::Binary::Kind;

Axes last_two_swapped(size_t rank) {
  Axes permutation = all_axes(rank);
  std::swap(permutation[rank - 2], permutation[rank - 1]);
  return permutation;
}

bool have_same_matrices(Value a, Value b) {
  return a.rank() >= 2 && b.rank() >= 2 &&
         std::equal(a.shape().end() - 2, a.shape().end(), b.shape().end() - 2);
}

bool steps_forward(Value slice) {
  const std::optional<Dims>& steps = slice.input(3).info().contents;
  return steps && std::ranges::all_of(*steps, &Dim::is_non_negative);
}

}  // namespace

Value fold_shape_arithmetic(Value root, const Uses& /*uses*/) {
  const std::optional<Dims>& contents = root.info().contents;
  if (!contents || root.is<ops::DimValues>()) return {};
  if (!std::ranges::all_of(*contents, &Dim::is_determined)) return {};
  return dim_values(root.graph(), root.type(), root.shape(), *contents);
}

Value drop_identity(Value root, const Uses& /*uses*/) {
  const Node& node = root.node();
  if (node.inputs.empty() || root.shape() != root.input(0).shape()) return {};
  const auto* transpose = root.op<ops::Transpose>();
  const bool scales =
      node.op == ops::Binary{BinaryKind::multiply} || node.op == ops::Binary{BinaryKind::divide};
  const bool is_identity =
      root.is<ops::Reshape, ops::Expand>() || node.op == ops::Cast{root.input(0).type()} ||
      (root.is<ops::Slice>() && steps_forward(root)) ||
      (root.is<ops::Concat>() && node.inputs.size() == 1) ||
      (transpose != nullptr && std::ranges::is_sorted(transpose->permutation)) ||
      (scales && scalar_of(root.input(1)) == 1);
  return is_identity ? root.input(0) : Value();
}

Value drop_reshape_and_back(Value root, const Uses& /*uses*/) {
  if (!root.is<ops::Reshape>() || !root.input(0).is<ops::Reshape>()) return {};
  const Value original = root.input(0).input(0);
  return original.shape() == root.shape() ? original : Value();
}

Value merge_transposes(Value root, const Uses& /*uses*/) {
  const auto* outer = root.op<ops::Transpose>();
  const auto* inner = outer != nullptr ? root.input(0).op<ops::Transpose>() : nullptr;
  if (inner == nullptr) return {};
  return transpose(root.input(0).input(0), permute(inner->permutation, outer->permutation));
}

// PyTorch transposes attention's keys by flattening the leading axes and restoring them, which
// strides cannot follow.
Value transpose_matrices_in_place(Value root, const Uses& /*uses*/) {
  if (!root.is<ops::Reshape>()) return {};
  const Value swapped = root.input(0);
  if (swapped.rank() < 2 || swapped.node().op != ops::Transpose{last_two_swapped(swapped.rank())}) {
    return {};
  }
  const Value flattened = swapped.input(0);
  if (!flattened.is<ops::Reshape>()) return {};
  const Value original = flattened.input(0);
  if (!have_same_matrices(original, flattened)) return {};
  const Value direct = transpose(original, last_two_swapped(original.rank()));
  return direct.shape() == root.shape() ? direct : Value();
}

// Gemm takes only matrices, so exporters flatten the leading axes around it. That would part the
// product from the activation or residual that follows.
Value unflatten_product(Value root, const Uses& uses) {
  if (!root.is<ops::Reshape>() || root.rank() < 3) return {};
  const Value flat = root.input(0);
  const bool has_bias = flat.node().op == ops::Binary{BinaryKind::add} &&
                        flat.input(1).constant() && flat.input(1).rank() == 1;
  const Value product = has_bias ? flat.input(0) : flat;
  if (!product.is<ops::MatMul>() || product.rank() != 2 || !uses.is_single(flat) ||
      !uses.is_single(product) || product.shape().back() != root.shape().back()) {
    return {};
  }
  const Value rows = product.input(0), weights = product.input(1);
  Dims lengths = root.shape();
  lengths.back() = rows.shape().back();
  if (!rows.is<ops::Reshape>() || flat.shape() != product.shape() ||
      !std::ranges::all_of(lengths, &Dim::is_determined)) {
    return {};
  }
  Graph& graph = root.graph();
  graph.set_origin(product.node().origin);
  const Value result = matmul(reshape(rows.input(0), dim_values(graph, lengths)), weights);
  return has_bias ? result + flat.input(1) : result;
}

Value multiply_out_power(Value root, const Uses& /*uses*/) {
  if (root.node().op != ops::Binary{BinaryKind::power}) return {};
  const Value x = root.input(0);
  const std::optional<double> exponent = scalar_of(root.input(1));
  if (exponent == 2) return x * x;
  if (exponent == 3) return x * x * x;
  return {};
}

Value bound_to_clip(Value root, const Uses& uses) {
  const Op& op = root.node().op;
  if (op != ops::Binary{BinaryKind::max} && op != ops::Binary{BinaryKind::min}) return {};
  static const Pattern x, bound = Pattern::scalar();
  static const Pattern from_below = apply(BinaryKind::max, x, bound);
  static const Pattern bounded = from_below | apply(BinaryKind::min, x, bound);
  const auto found = root.type() == element::f32 ? bounded.match(root, uses) : std::nullopt;
  if (!found) return {};

  const Match& match = *found;
  const auto limit = static_cast<float>(scalar_of(match[bound]).value());
  if (std::isnan(limit)) return {};
  if (match[from_below]) return apply({ops::Unary::Kind::clip, limit, ops::kInfinity}, match[x]);
  const auto* inner = match[x].op<ops::Unary>();
  if (inner != nullptr && inner->kind == ops::Unary::Kind::clip && inner->alpha <= limit) {
    return apply({inner->kind, inner->alpha, std::min(inner->beta, limit)}, match[x].input(0));
  }
  return apply({ops::Unary::Kind::clip, -ops::kInfinity, limit}, match[x]);
}

}  // namespace ferrule::rules
