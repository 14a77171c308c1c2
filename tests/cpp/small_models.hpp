#pragma once

#include <vector>

#include "base/tensor_access.hpp"
#include "ferrule/ferrule.hpp"

namespace ferrule::testing {

using Floats = std::vector<float>;

/// y = relu(x W), where W swaps the two columns.
inline ModelBuilder swapper() {
  ModelBuilder builder;
  builder.inputs = {{"x", element::f32, {Dimension("batch"), 2}}};
  builder.outputs = {{"y", element::f32, PartialShape::dynamic()}};
  builder.weights = {{"w", make_tensor<float>({2, 2}, {0, 1, 1, 0})}};
  builder.nodes = {
      {.op_type = "Relu", .inputs = {"product"}, .outputs = {"y"}},
      {.op_type = "MatMul", .inputs = {"x", "w"}, .outputs = {"product"}, .name = "swap"}};
  return builder;
}

/// An input for it.
inline Tensor rows(const Floats& elements) {
  return make_tensor({std::ssize(elements) / 2, 2}, elements);
}

inline CompiledModel compile(const ModelBuilder& builder, const AnyMap& config = {}) {
  return Core().compile_model(builder.build(), "CPU", config);
}

inline Floats result_of(InferRequest& request) {
  return to_vector<float>(request.get_output_tensor(0));
}

}  // namespace ferrule::testing
