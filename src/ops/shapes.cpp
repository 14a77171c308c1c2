#include "ops/shapes.hpp"

#include <algorithm>

namespace ferrule::ops {

ValueInfo ShapeOf::infer(Inputs inputs) const {
  return {element::i64, {std::ssize(inputs[0].shape)}, inputs[0].shape};
}

ValueInfo DimValues::infer(Inputs inputs) const {
  const auto length_of = [&](Dim::Symbol symbol) -> const Dim& {
    const size_t index = std::ranges::lower_bound(measured, symbol.input) - measured.begin();
    return inputs[index].shape[symbol.axis];
  };
  Dims contents = values;
  for (Dim& value : contents) {
    bool changes = false;  // as it does in a plan, but not in a graph
    value.visit_symbols(
        [&](Dim::Symbol symbol) { changes |= length_of(symbol).symbol() != symbol; });
    if (changes) value = value.substitute(length_of);
  }
  return {type, shape, std::move(contents)};
}

}  // namespace ferrule::ops

namespace ferrule {

Value dim_values(Graph& graph, element::Type type, Dims shape, Dims values) {
  Shape measured;
  for (const Dim& value : values) {
    value.visit_symbols([&](Dim::Symbol symbol) { measured.push_back(symbol.input); });
  }
  std::ranges::sort(measured);
  measured.erase(std::ranges::unique(measured).begin(), measured.end());
  Values inputs;
  for (const int64_t input : measured) inputs.push_back(graph.inputs()[input]);
  return graph.add(ops::DimValues{type, std::move(shape), std::move(values), std::move(measured)},
                   std::move(inputs));
}

Value dim_values(Graph& graph, const Dims& lengths) {
  return dim_values(graph, element::i64, {std::ssize(lengths)}, lengths);
}

}  // namespace ferrule
