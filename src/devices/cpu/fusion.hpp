#pragma once

#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "graph/graph.hpp"
#include "ops/convolution.hpp"
#include "ops/elementwise.hpp"
#include "ops/matmul.hpp"

// The CPU's own operators, all on f32: several core operators that run as one step.
namespace ferrule::cpu {

class NarrowMatrix;

/// What is done to a product while it is still in registers or the cache, in this order.
struct Epilogue {
  /// A gate is not added but multiplied, after the activation.
  enum class Residual : uint8_t { none, before_activation, after_activation, gate };
  bool has_bias = false;
  Residual residual = Residual::none;
  std::optional<ops::Unary> activation;
  /// Null, or a factor and a term for each column, which follow the activation at once.
  const float* factors = nullptr;
  const float* terms = nullptr;

  size_t input_count() const { return (has_bias ? 1 : 0) + (residual != Residual::none ? 1 : 0); }
  ops::Binary residual_op() const {
    return {residual == Residual::gate ? ops::Binary::Kind::multiply : ops::Binary::Kind::add};
  }
  bool operator==(const Epilogue&) const = default;
};

/// Inputs: the two of `Main`, then the bias and the residual, if the epilogue has them.
template <class Main>
struct Fused {
  static constexpr std::string_view name = Main::name;
  Main main;
  Epilogue epilogue;
  /// As `are_dense` says.
  bool has_dense_weights = false;
  /// The same weights in half the size, if they fit. A few rows read these.
  std::shared_ptr<const NarrowMatrix> halved = {};
  /// What the epilogue's factors and terms point into.
  std::shared_ptr<const std::vector<float>> affine = {};

  ValueInfo infer(Inputs inputs) const {
    ValueInfo result = main.infer(inputs.first(2));
    if (epilogue.residual != Epilogue::Residual::none) {
      result.shape = broadcast_shapes(result.shape, inputs[inputs.size() - 1].shape);
    }
    return result;
  }
  bool operator==(const Fused&) const = default;
};

/// Elementwise operators that run block by block, so that only the last result reaches memory.
struct Chain {
  static constexpr std::string_view name = "Elementwise";
  /// Its arguments are numbered: first the node's inputs, then the earlier links' results.
  struct Link {
    std::variant<ops::Unary, ops::Binary> op;
    std::vector<size_t> arguments;

    bool operator==(const Link&) const = default;
  };
  std::vector<Link> links;

  ValueInfo infer(Inputs inputs) const;
  bool operator==(const Chain&) const = default;
};

std::unique_ptr<Graph> fuse(const Graph& graph);

}  // namespace ferrule::cpu
