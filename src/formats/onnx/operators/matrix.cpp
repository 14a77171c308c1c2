#include <cmath>

#include "formats/onnx/operators/families.hpp"
#include "formats/onnx/operators/idioms.hpp"
#include "ops/determinant.hpp"

namespace ferrule::onnx {
namespace {

// A vector is a row on the left and a column on the right, and the result loses that axis.
Value multiply(Value a, Value b) {
  const bool is_row = a.rank() == 1, is_column = b.rank() == 1;
  const Value product = matmul(is_row ? unsqueeze(a, {0}) : a, is_column ? unsqueeze(b, {1}) : b);
  Axes added;
  if (is_row) added.push_back(product.rank() - 2);
  if (is_column) added.push_back(product.rank() - 1);
  return added.empty() ? product : squeeze(product, added);
}

Value transpose_matrices(Value x) {
  if (x.rank() < 2) return x;
  Axes order = all_axes(x.rank());
  std::swap(order.back(), order[order.size() - 2]);
  return transpose(x, order);
}

Values lower_matmul(NodeContext& node) { return {multiply(node.input(0), node.input(1))}; }

Values lower_gemm(NodeContext& node) {
  const Value a = node.flag("transA") ? transpose_matrices(node.input(0)) : node.input(0);
  const Value b = node.flag("transB") ? transpose_matrices(node.input(1)) : node.input(1);
  const Value c = node.optional_input(2);
  require(b.rank() == 2, "expected a matrix, found {}", b.shape());
  const float alpha = node.real("alpha", 1), beta = node.real("beta", 1);
  require(element::is_real(a.type()) || (alpha == std::trunc(alpha) && beta == std::trunc(beta)),
          "integers cannot be scaled by alpha {} and beta {}", alpha, beta);
  const Value product = scaled(multiply(a, b), alpha);
  return {c && beta != 0 ? product + scaled(c, beta) : product};
}

Values lower_det(NodeContext& node) {
  return {node.graph().add(ops::Determinant{}, {node.input(0)})};
}

constexpr Lowering kMatrixTable[] = {
    {"Det", lower_det},
    {"Gemm", lower_gemm},
    {"MatMul", lower_matmul},
};

}  // namespace

extern constexpr Family kMatrixOperators = kMatrixTable;

}  // namespace ferrule::onnx
