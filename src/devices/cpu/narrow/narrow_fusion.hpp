#pragma once

#include "graph/graph.hpp"
#include "ops/matmul.hpp"
#include "passes/rewrite.hpp"

// What keeps encoded weights from being decoded when a model is compiled.
namespace ferrule::cpu {

class NarrowMatrix;

/// Inputs: the left side, and the matrix's first codes.
struct NarrowMatMul {
  static constexpr std::string_view name = ops::MatMul::name;
  std::shared_ptr<const NarrowMatrix> matrix;

  ValueInfo infer(Inputs inputs) const;
  int64_t flops(Inputs inputs, const Shape& output) const {
    return ops::MatMul().flops(inputs, output);
  }
  bool operator==(const NarrowMatMul&) const = default;
};

Value multiply_by_narrow_weights(Value root, const Uses& uses);
/// Of a table, only the rows that are looked up are decoded.
Value gather_before_decoding(Value root, const Uses& uses);

/// Makes one product of those that have the same left side, as queries, keys and values do. The
/// threads then meet, and the left side is scaled, only once.
std::unique_ptr<Graph> merge_narrow_products(std::unique_ptr<Graph> graph);

}  // namespace ferrule::cpu
