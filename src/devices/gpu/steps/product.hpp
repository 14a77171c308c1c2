#pragma once

#include "devices/gpu/kernel_builder.hpp"

namespace ferrule::gpu {

/// `batches` products of [rows, depth] by [depth, columns]. MatMul and convolution differ only in
/// where they find the elements, and where they put the sums.
struct Product {
  int64_t batches = 1;
  int64_t rows = 1;
  int64_t depth = 1;
  int64_t columns = 1;
  /// Of the right side.
  element::Type type{};
  /// See `reads_along_depth`.
  bool is_left_along_depth = true;
  bool is_right_along_depth = true;

  /// Reads the array `right`, whose index 1 is the depth, and defines the macros below, which may
  /// use the four numbers above. Returns the declarations that they need, if any.
  ///
  ///     Row, find_row(batch, row)        a type, and where a row of the left side starts
  ///     row_element(start, k)
  ///     find_column(batch, column)       the offset of a column in `right`
  ///     finish(batch, row, column, sum)  a statement
  std::function<std::string(KernelBuilder&)> bind;
};

/// Chooses a kernel by the product's size and type.
void plan_product(const Task& task, const Product& product);

/// The kernel in which threads share nothing, for products too narrow for tiles. Neighbouring
/// threads take neighbouring rows if `is_by_rows`, and otherwise columns and then batches.
void plan_direct_product(const Task& task, const Product& product, bool is_by_rows);

/// A constant is laid out once, dense in this order of axes, and in f16 if that is allowed. Any
/// other operand stays as it is.
Operand as_weights(const Task& task, const Operand& operand, const Axes& order, bool allows_f16);

}  // namespace ferrule::gpu
