#include <cmath>

#include "formats/onnx/operators/families.hpp"
#include "formats/onnx/operators/idioms.hpp"

namespace ferrule::onnx {
namespace {

// A vector is a row on the left and a column on the right, and the result loses that axis.
Values lower_matmul(NodeContext& node) {
  const Value a = node.input(0), b = node.input(1);
  const bool is_row = a.rank() == 1, is_column = b.rank() == 1;
  const Value product = matmul(is_row ? unsqueeze(a, {0}) : a, is_column ? unsqueeze(b, {1}) : b);
  Axes added;
  if (is_row) added.push_back(product.rank() - 2);
  if (is_column) added.push_back(product.rank() - 1);
  return {added.empty() ? product : squeeze(product, added)};
}

Values lower_gemm(NodeContext& node) {
  const auto matrix = [&](size_t index, std::string_view transposed) {
    const Value x = node.input(index);
    require(x.rank() == 2, "expected a matrix, found {}", x.shape());
    return node.flag(transposed) ? transpose(x, {1, 0}) : x;
  };
  const Value a = matrix(0, "transA"), b = matrix(1, "transB"), c = node.optional_input(2);
  const float alpha = node.real("alpha", 1), beta = node.real("beta", 1);
  require(element::is_real(a.type()) || (alpha == std::trunc(alpha) && beta == std::trunc(beta)),
          "integers cannot be scaled by alpha {} and beta {}", alpha, beta);
  const Value product = scaled(matmul(a, b), alpha);
  return {c && beta != 0 ? product + scaled(c, beta) : product};
}

constexpr Lowering kTable[] = {
    {"Gemm", lower_gemm},
    {"MatMul", lower_matmul},
};

}  // namespace

constexpr Family kMatrixOperators = kTable;

}  // namespace ferrule::onnx
