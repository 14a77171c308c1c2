#pragma once

#include "graph/graph.hpp"

// Operators that turn shapes into values. Planning knows their results, so they have no kernel.
namespace ferrule::ops {

struct ShapeOf {
  static constexpr std::string_view name = "ShapeOf";

  bool takes_strings() const { return true; }
  ValueInfo infer(Inputs inputs) const;
  bool operator==(const ShapeOf&) const = default;
};

/// What a chain of shape arithmetic folds to. Its inputs are those of the graph's that it measures.
struct DimValues {
  static constexpr std::string_view name = "DimValues";
  element::Type type;
  Dims shape;
  Dims values;
  /// The numbers of those inputs, in rising order.
  Shape measured;

  bool takes_strings() const { return true; }
  ValueInfo infer(Inputs inputs) const;
  bool operator==(const DimValues&) const = default;
};

}  // namespace ferrule::ops

namespace ferrule {

/// A tensor of these values, which the graph's inputs determine.
Value dim_values(Graph& graph, element::Type type, Dims shape, Dims values);
/// These lengths, which the graph's inputs determine, as a vector of i64.
Value dim_values(Graph& graph, const Dims& lengths);

}  // namespace ferrule
