#include "ops/grouped_matmul.hpp"

#include "ops/checks.hpp"
#include "ops/expected_tensor.hpp"
#include "ops/matmul.hpp"

namespace ferrule::ops {

ValueInfo GroupedMatMul::infer(Inputs inputs) const {
  const Dims &rows = inputs[0].shape, &matrices = inputs[1].shape, &choices = inputs[2].shape;
  require(rows.size() == 2 && matrices.size() == 3 && choices.size() == 2 &&
              may_equal(rows[1], matrices[1]),
          "cannot multiply the rows {} by the matrices {} at the indices {}", rows, matrices,
          choices);
  require_tensor(inputs[2], element::i64, {rows[0], choices[1]}, "the group indices");
  return {common_type(inputs.first(2)), {rows[0], choices[1], matrices[2]}};
}

void GroupedMatMul::evaluate(Arrays inputs, Arrays outputs) const {
  const std::span choices(inputs[2].data<int64_t>(), inputs[2].size());
  const int64_t groups = inputs[1].shape[0], depth = inputs[1].shape[1],
                columns = inputs[1].shape[2];
  const std::array<int64_t, 2> row{1, depth}, matrix{depth, columns}, result{1, columns};
  const auto part = [](const Array& whole, std::span<const int64_t> shape, int64_t index) {
    const size_t offset = index * element_count(shape) * element::size_of(whole.type);
    return Array{whole.type, shape, whole.data<std::byte>() + offset};
  };
  for (int64_t i = 0; i < std::ssize(choices); ++i) {
    require(choices[i] >= 0 && choices[i] < groups, "index {} is out of range for {} groups",
            choices[i], groups);
    MatMul{}.evaluate(std::array{part(inputs[0], row, i / inputs[2].shape[1]),
                                 part(inputs[1], matrix, choices[i])},
                      std::array{part(outputs[0], result, i)});
  }
}

int64_t GroupedMatMul::flops(Inputs inputs, const Shape& output) const {
  return MatMul{}.flops(inputs, output);
}

}  // namespace ferrule::ops
