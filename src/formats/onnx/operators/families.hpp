#pragma once

#include <span>
#include <string_view>

#include "formats/onnx/operators/node_context.hpp"
#include "ops/formula.hpp"

// Each file in this folder lowers one family of ONNX operators, and ends with its table.
namespace ferrule::onnx {

/// What happens to inputs of f16 and bf16.
enum class Halves : uint8_t {
  widened,             // the lowering sees f32, and its first result is rounded back
  widened_throughout,  // the same, and so are its other results
  kept,                // for an operator that does no arithmetic
};

struct Lowering {
  /// After its domain and a dot, unless that is the standard one.
  std::string_view op_type;
  Values (*lower)(NodeContext& node);
  Halves halves = Halves::widened;
};

using Family = std::span<const Lowering>;

}  // namespace ferrule::onnx
