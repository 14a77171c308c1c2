#include "ops/shapes.hpp"

namespace ferrule::ops {

ValueInfo ShapeOf::infer(Inputs inputs) const {
  return {element::i64, {std::ssize(inputs[0].shape)}, inputs[0].shape};
}

ValueInfo DimValues::infer(Inputs inputs) const {
  Dims contents;
  for (const Dim& value : values) {
    contents.push_back(value.substitute(
        [&](Dim::Symbol symbol) { return inputs[symbol.input].shape[symbol.axis]; }));
  }
  return {type, shape, std::move(contents)};
}

}  // namespace ferrule::ops

namespace ferrule {

Value dim_values(Graph& graph, const Dims& lengths) {
  return graph.add(ops::DimValues{element::i64, {std::ssize(lengths)}, lengths}, graph.inputs());
}

}  // namespace ferrule
