#include "ops/matmul.hpp"

#include "devices/gpu/steps/product.hpp"
#include "devices/gpu/steps/routines.hpp"
#include "devices/gpu/steps/tiles.hpp"

namespace ferrule::gpu {
namespace {

/// Fewer multiplications take no longer than their launch, and ours fuses any epilogue.
constexpr int64_t kLeastLibraryWork = 4096;

Operand plan_matmul(const Task& task, const ops::MatMul& /*op*/) {
  const Shape shape = task.node.output_shape();
  const int64_t row_axis = std::ssize(shape) - 2, column_axis = row_axis + 1;
  const int64_t depth = task.node.inputs[0].shape().back();
  const Operand left = broadcast_matrices(task.node.inputs[0], shape, shape[row_axis], depth);
  // A column in one piece suits the matrix-vector kernel, and the tiles do not mind. So a prompt
  // and the tokens after it share one form of the weights.
  const Operand& given = task.node.inputs[1];
  const size_t rank = given.view.rank();
  const Operand weights =
      as_weights(task, given, ending_with(rank - 2, all_axes(rank)), task.halves.multiplies);
  if (element_count(shape) * depth >= kLeastLibraryWork) {
    if (auto result = call_product(task, weights)) return *result;
  }
  const Operand right = broadcast_matrices(weights, shape, depth, shape.back());

  // Leading axes along which the right side stays the same only add rows to one product.
  Axes batch_axes, row_axes;
  for (int64_t axis = 0; axis < row_axis; ++axis) {
    (right.view.strides[axis] == 0 ? row_axes : batch_axes).push_back(axis);
  }
  row_axes.push_back(row_axis);

  Operand result = task.allocate_result(all_axes(shape.size()));
  const auto bind = [&](KernelBuilder& kernel) {
    kernel.read("left", left, {row_axes, {column_axis}, batch_axes});
    kernel.read("right", right, {{column_axis}, {row_axis}, batch_axes});
    kernel.store(task, result, {batch_axes, row_axes, {column_axis}});
    kernel.include(R"(
#define Row int
#define find_row(batch, row) (left_at2(batch) + left_at0(row))
#define row_element(start, k) left_load((start) + left_at1(k))
#define find_column(batch, column) (right_at2(batch) + right_at0(column))
#define finish store
)");
    return std::string();
  };
  const Strides &left_strides = left.view.strides, &right_strides = right.view.strides;
  plan_product(task,
               {element_count(permute(shape, batch_axes)), element_count(permute(shape, row_axes)),
                depth, shape.back(), right.type,
                reads_along_depth(left_strides[row_axis], left_strides[column_axis]),
                reads_along_depth(right_strides[column_axis], right_strides[row_axis]), bind});
  return result;
}

constexpr Technique kMatMulTable[] = {technique<ops::MatMul, plan_matmul>()};

}  // namespace

extern constexpr Techniques kMatMulTechniques{kMatMulTable};

}  // namespace ferrule::gpu
