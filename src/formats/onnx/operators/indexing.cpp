#include "ops/indexing.hpp"

#include <limits>

#include "formats/onnx/operators/families.hpp"
#include "formats/onnx/operators/idioms.hpp"
#include "ops/scanning.hpp"

namespace ferrule::onnx {
namespace {

Value indices_of(NodeContext& node) {
  const Value indices = node.input(1);
  return indices.type() == element::i32 ? cast(indices, element::i64) : indices;
}

// A view in place of a copy. An index out of range selects nothing, and then the squeeze fails.
Value take_one(Value data, int64_t axis, int64_t index) {
  if (const Dim& length = data.shape()[axis]; length.is_constant()) {
    index = ops::position_of(index, length.value());
  }
  constexpr int64_t last = std::numeric_limits<int64_t>::max();
  return squeeze(slice(data, axis, index, index == -1 || index == last ? last : index + 1), {axis});
}

Values lower_gather(NodeContext& node) {
  const Value data = node.input(0), indices = indices_of(node);
  const int64_t axis = node.axis(data, 0);
  if (indices.rank() == 0 && indices.constant() && !data.constant() && !data.info().contents) {
    return {take_one(data, axis, constant_integers(indices, "the indices").front())};
  }
  return {node.graph().add(ops::Gather{axis}, {data, indices})};
}

Values lower_gather_elements(NodeContext& node) {
  const Value data = node.input(0);
  return {node.graph().add(ops::GatherElements{node.axis(data, 0)}, {data, indices_of(node)})};
}

Values lower_gather_nd(NodeContext& node) {
  const ops::GatherND op{node.integer("batch_dims", 0)};
  return {node.graph().add(op, {node.input(0), indices_of(node)})};
}

ops::ScatterReduction reduction_of(NodeContext& node) {
  // On booleans, a sum is "or".
  const bool is_logical = node.input(0).type() == element::boolean;
  return node.choice<ops::ScatterReduction>(
      "reduction", {{"none", std::nullopt},
                    {"add", is_logical ? BinaryKind::max : BinaryKind::add},
                    {"mul", BinaryKind::multiply},
                    {"min", BinaryKind::min},
                    {"max", BinaryKind::max}});
}

Values lower_scatter_elements(NodeContext& node) {
  const Value data = node.input(0);
  const ops::ScatterElements op{node.axis(data, 0), reduction_of(node)};
  return {node.graph().add(op, {data, indices_of(node), node.input(2)})};
}

Values lower_scatter_nd(NodeContext& node) {
  const ops::ScatterND op{reduction_of(node)};
  return {node.graph().add(op, {node.input(0), indices_of(node), node.input(2)})};
}

Values lower_non_zero(NodeContext& node) {
  const Value mask = cast(node.input(0), element::boolean);
  const Value count = reduce(ReduceKind::sum, cast(mask, element::i64), all_axes(mask.rank()));
  return {node.graph().add(ops::NonZero{}, {mask, count})};
}

Values lower_trilu(NodeContext& node) {
  const Value x = node.input(0), offset = node.optional_input(1);
  require(x.rank() >= 2, "expected matrices, found {}", x.shape());
  const Value row = unsqueeze(count_to(length_of(x, x.rank() - 2)), {1});
  const Value diagonal = count_to(length_of(x, x.rank() - 1)) - row;
  const Value edge = offset ? as_scalar(offset) : scalar_like(diagonal, 0);
  const Value is_kept =
      node.flag("upper", true) ? less_equal(edge, diagonal) : less_equal(diagonal, edge);
  return {select(is_kept, x, scalar_like(x, 0))};
}

constexpr Lowering kTable[] = {
    {"Gather", lower_gather, Halves::kept},
    {"GatherElements", lower_gather_elements, Halves::kept},
    {"GatherND", lower_gather_nd, Halves::kept},
    {"NonZero", lower_non_zero, Halves::kept},
    {"Scatter", lower_scatter_elements},
    {"ScatterElements", lower_scatter_elements},
    {"ScatterND", lower_scatter_nd},
    {"Trilu", lower_trilu, Halves::kept},
};

}  // namespace

extern constexpr Family kIndexingOperators = kTable;

}  // namespace ferrule::onnx
