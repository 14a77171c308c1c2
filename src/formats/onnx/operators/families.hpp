#pragma once

#include <span>
#include <string_view>

#include "formats/onnx/operators/node_context.hpp"
#include "ops/formula.hpp"

// Each file in this folder lowers one family of ONNX operators, and ends with its table.
namespace ferrule::onnx {

/// What happens to inputs of f16 and bf16.
enum class Halves : uint8_t {
  widened,  // the lowering sees f32, and its first result is rounded back
  kept,     // for an operator that does no arithmetic
};

struct Lowering {
  std::string_view op_type;
  Values (*lower)(NodeContext& node);
  Halves halves = Halves::widened;
};

using Family = std::span<const Lowering>;

extern const Family kActivationOperators;
extern const Family kElementwiseOperators;
extern const Family kGeneratingOperators;
extern const Family kIndexingOperators;
extern const Family kMatrixOperators;
extern const Family kNormalizingOperators;
extern const Family kReducingOperators;
extern const Family kResizingOperators;
extern const Family kShapeOperators;
extern const Family kWindowOperators;

}  // namespace ferrule::onnx
