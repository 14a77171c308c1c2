#pragma once

#include <optional>
#include <vector>

#include "import.hpp"

namespace ferrule::ort {

/// Where a run has each of a model's inputs and outputs: their positions in the fused node.
struct Wiring {
  struct Output {
    /// None if nothing reads it.
    std::optional<size_t> position;
    /// As ONNX Runtime has inferred it, and so allocates it.
    element::Type type{};
  };

  /// The piece's inputs and outputs are the model's, in its order.
  Wiring(const Piece& piece, Ort::ConstNode fused_node);

  std::vector<size_t> inputs;
  std::vector<Output> outputs;
};

}  // namespace ferrule::ort
