#include <cmath>

#include "formats/onnx/operators/families.hpp"
#include "formats/onnx/operators/idioms.hpp"
#include "ops/determinant.hpp"

namespace ferrule::onnx {
namespace {

Values lower_matmul(NodeContext& node) { return {multiply_arrays(node.input(0), node.input(1))}; }

Values lower_gemm(NodeContext& node) {
  const Value a = node.flag("transA") ? transpose_matrices(node.input(0)) : node.input(0);
  const Value b = node.flag("transB") ? transpose_matrices(node.input(1)) : node.input(1);
  const Value c = node.optional_input(2);
  require(b.rank() == 2, "expected a matrix, found {}", b.shape());
  const float alpha = node.real("alpha", 1), beta = node.real("beta", 1);
  require(element::is_real(a.type()) || (alpha == std::trunc(alpha) && beta == std::trunc(beta)),
          "integers cannot be scaled by alpha {} and beta {}", alpha, beta);
  const Value product = scaled(multiply_arrays(a, b), alpha);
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
