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
  return {take(data, axis, indices)};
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

// The mean of each element of the data and its updates. `gather` reads where `add` scatters.
Value scatter_mean(const Op& add, const Op& gather, Value data, Value indices, Value updates) {
  Graph& graph = data.graph();
  const element::Type type = data.type();
  require(type != element::boolean && type != element::string, "{} has no mean", type);
  require(updates.type() == type, "the updates must be {}, not {}", type, updates.type());
  const bool is_real = element::is_real(type);
  const element::Type wide = is_real ? element::f64 : type == element::u64 ? type : element::i64;
  data = cast(data, wide);
  updates = cast(updates, wide);

  const auto ones_like = [](Value x) { return expand(scalar_like(x, 1), shape_of(x)); };
  const Value counts = graph.add(add, {ones_like(data), indices, ones_like(updates)});
  const Value update_counts = graph.add(gather, {counts, indices});
  const auto sum_of = [&](auto term) {
    return graph.add(add, {term(data, counts), indices, term(updates, update_counts)});
  };
  // A sum may overflow where the mean does not, but a sum of quotients will not.
  const Value quotients = sum_of(std::divides());
  if (is_real) {
    const Value mean = graph.add(add, {data, indices, updates}) / counts;
    return cast(select(less(abs(mean), scalar_like(mean, ops::kInfinity)), mean, quotients), type);
  }
  const Value rest =
      sum_of([](Value x, Value count) { return apply(BinaryKind::remainder, x, count); });
  return cast(quotients + (rest - apply(BinaryKind::modulo, rest, counts)) / counts, type);
}

template <class Scatter>
Values scatter(NodeContext& node, Scatter op, const Op& gather) {
  const Value data = node.input(0), indices = indices_of(node), updates = node.input(2);
  const bool averages = node.find<std::string>("reduction") == "mean";
  op.reduction = averages ? BinaryKind::add : reduction_of(node);
  return {averages ? scatter_mean(op, gather, data, indices, updates)
                   : node.graph().add(op, {data, indices, updates})};
}

Values lower_scatter_elements(NodeContext& node) {
  const int64_t axis = node.axis(node.input(0), 0);
  return scatter(node, ops::ScatterElements{axis}, ops::GatherElements{axis});
}

Values lower_scatter_nd(NodeContext& node) {
  return scatter(node, ops::ScatterND{}, ops::GatherND{});
}

Value non_zero(Value x) {
  const Value mask = cast(x, element::boolean);
  const Value count = reduce(ReduceKind::sum, cast(mask, element::i64), all_axes(mask.rank()));
  return x.graph().add(ops::NonZero{}, {mask, count});
}

Values lower_non_zero(NodeContext& node) { return {non_zero(node.input(0))}; }

Values lower_compress(NodeContext& node) {
  Value data = node.input(0);
  const Value condition = node.input(1);
  require(condition.rank() == 1, "the condition must be a vector, not {}", condition.shape());
  if (!node.find<int64_t>("axis")) data = flattened(data);
  return {take(data, node.axis(data, 0), squeeze(non_zero(condition), {0}))};
}

Values lower_one_hot(NodeContext& node) {
  Value indices = cast(node.input(0), element::i64);
  const Value depth = as_scalar(cast(node.input(1), element::i64)), values = node.input(2);
  require(values.rank() == 1 && may_equal(values.shape()[0], 2),
          "expected the two values for off and on, found {}", values.shape());
  const int64_t rank = indices.rank() + 1, axis = resolve_axis(node.integer("axis", -1), rank);
  if (node.opset() >= 11) indices = counted_from_front(indices, depth);
  // The expansion fails for a negative depth.
  const Value classes = expand(count_to(depth), unsqueeze(depth, {0}));
  const Value is_on = equal(unsqueeze(indices, {axis}), along(axis, rank, classes));
  return {select(is_on, take_one(values, 0, 1), take_one(values, 0, 0))};
}

Values lower_hardmax(NodeContext& node) {
  const Value given = node.input(0);
  // Before opset 13 it took all the axes from `axis` on as one.
  const bool merges = node.opset() < 13;
  const int64_t axis = node.axis(given, merges ? 1 : -1);
  const Value x = merges ? merge_axes(given, axis, given.rank()) : given;
  if (x.shape()[axis] == 0) return {given};
  const Value winners = node.graph().add(ops::ArgExtreme{ops::ArgExtreme::Kind::max, axis}, {x});
  const Value is_winner = equal(winners, along(axis, x.rank(), count_to(length_of(x, axis))));
  return {reshape(cast(is_winner, x.type()), shape_of(given))};
}

Values lower_reverse_sequence(NodeContext& node) {
  const Value x = node.input(0), given = node.input(1);
  const int64_t batch = node.integer("batch_axis", 1), time = node.integer("time_axis", 0);
  require(std::min(batch, time) == 0 && std::max(batch, time) == 1,
          "the axes of batch and time must be 0 and 1, not {} and {}", batch, time);
  require(x.rank() >= 2 && given.rank() == 1 && may_equal(given.shape()[0], x.shape()[batch]),
          "expected a length for each sequence of {}, found {}", x.shape(), given.shape());
  const Value longest = length_of(x, time), steps = along(time, x.rank(), count_to(longest));
  const Value lengths = along(batch, x.rank(), reshape(given, length_of(x, batch)));
  Value sources = select(less(steps, lengths), lengths - steps - 1, steps);
  // A negative length is made an index out of range, as one that is too long already is.
  sources = select(less(lengths, scalar_like(lengths, 0)), lengths - longest, sources);
  return {node.graph().add(ops::GatherElements{time}, {x, expand(sources, shape_of(x))})};
}

Values lower_trilu(NodeContext& node) {
  const Value x = node.input(0), offset = node.optional_input(1);
  require(x.rank() >= 2, "expected matrices, found {}", x.shape());
  const Value diagonal = diagonals_of(x);
  const Value edge = offset ? as_scalar(offset) : scalar_like(diagonal, 0);
  const Value is_kept =
      node.flag("upper", true) ? less_equal(edge, diagonal) : less_equal(diagonal, edge);
  return {select(is_kept, x, blank_like(x))};
}

constexpr Lowering kIndexingTable[] = {
    {"Compress", lower_compress, Halves::kept},
    {"Gather", lower_gather, Halves::kept},
    {"GatherElements", lower_gather_elements, Halves::kept},
    {"GatherND", lower_gather_nd, Halves::kept},
    {"Hardmax", lower_hardmax},
    {"NonZero", lower_non_zero, Halves::kept},
    {"OneHot", lower_one_hot, Halves::kept},
    {"ReverseSequence", lower_reverse_sequence, Halves::kept},
    {"Scatter", lower_scatter_elements},
    {"ScatterElements", lower_scatter_elements},
    {"ScatterND", lower_scatter_nd},
    {"Trilu", lower_trilu, Halves::kept},
};

}  // namespace

extern constexpr Family kIndexingOperators = kIndexingTable;

}  // namespace ferrule::onnx
