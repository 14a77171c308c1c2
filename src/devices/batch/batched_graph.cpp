#include "devices/batch/batched_graph.hpp"

#include <algorithm>

#include "devices/batch/batch_builder.hpp"
#include "ops/assembly.hpp"
#include "ops/attention.hpp"
#include "ops/bit_cast.hpp"
#include "ops/exact_convolution.hpp"
#include "ops/fold.hpp"
#include "ops/forest.hpp"
#include "ops/formula.hpp"
#include "ops/index_of.hpp"
#include "ops/indexing.hpp"
#include "ops/integer_products.hpp"
#include "ops/matmul.hpp"
#include "ops/normalization.hpp"
#include "ops/pooling.hpp"
#include "ops/quantization.hpp"
#include "ops/recurrence.hpp"
#include "ops/resize.hpp"
#include "ops/sampling.hpp"
#include "ops/scanning.hpp"
#include "ops/shapes.hpp"
#include "ops/signal.hpp"
#include "ops/sorting.hpp"
#include "ops/spread.hpp"
#include "ops/text.hpp"
#include "ops/views.hpp"
#include "passes/optimize.hpp"

namespace ferrule::batch {
namespace {

/// A node of which some input differs between requests, and the rules that can replace it. They
/// join where they can, since that leaves a graph that devices fuse as they would the original.
class Replacement {
 public:
  Replacement(BatchBuilder& batch, const Node& node) : batch_(batch), node_(node) {}

  void make() {
    using namespace ops;
    constexpr size_t all = SIZE_MAX;
    if (is<Unary, Binary, Select, Cast, BitCast, EqualText, IndexOf>()) return broadcasting(0);
    if (is<MatMul>()) return product();
    if (is<Attention>()) return broadcasting(2);
    if (is<Quantize, Dequantize, IntegerMatMul, DynamicQuantize>()) return on_codes();
    // These have samples on their first axis.
    if (is<Conv, ExactConv, IntegerConv, Pool, Fold, Forest, Frames>()) return on_joined(1);
    if (is<GridSample>()) return on_joined(2);
    if (is<LayerNorm>()) return result().rank() > 1 ? on_joined(1) : on_stacked(node_.op, 1);

    if (along<Softmax>(1) || along<RunningTotal>(1) || along<ArgExtreme>(1) || along<TopK>(1) ||
        along<Fourier>(1) || along<Reduce>(1) || along<Spread>(all) || along<Concat>(all) ||
        along<Slice>(1) || along<Resize>(1)) {
      return;
    }
    // Their indices may be shorter than the data on any axis, so joined ones would not line up.
    if (const auto* op = node_.op.as<GatherElements>()) return on_stacked(shifted(*op), all);
    if (const auto* op = node_.op.as<ScatterElements>()) return on_stacked(shifted(*op), all);
    if (const auto* op = node_.op.as<GatherND>())
      return on_stacked(GatherND{op->batch_rank + 1}, all);

    if (const auto* op = node_.op.as<Gather>()) return gather(op->axis);
    if (const auto* op = node_.op.as<Transpose>()) return transposition(op->permutation);
    if (const auto* op = node_.op.as<Recurrence>()) return recurrence(*op);
    if (is<Reshape>()) return give(add({stacked(0), concat({batch_.count(), shared(1)}, 0)}));
    if (is<Expand>()) return give(add({aligned(0), shared(1)}));
    if (is<Pad>()) return pad();
    if (is<ScatterND>()) return scatter();
    if (is<ShapeOf>())
      return batch_.set_shared(result(), lengths_of(stacked(0), 1, stacked(0).rank()));
    fail("{} is not known to keep requests apart", node_.op.name());
  }

 private:
  template <class... T>
  bool is() const {
    return node_.op.is<T...>();
  }
  Value result() const { return node_.output(); }
  bool is_shared(size_t input) const { return batch_.is_shared(node_.inputs[input]); }
  Value stacked(size_t input) { return batch_.stacked(node_.inputs[input]); }
  Value add(Values inputs) { return batch_.graph().add(node_.op, std::move(inputs)); }
  void give(Value stack) { batch_.set_stacked(result(), stack); }

  Value shared(size_t input) const {
    require(is_shared(input), "input {} of its {} differs between requests", input,
            node_.op.name());
    return batch_.shared(node_.inputs[input]);
  }

  /// Stacked, and with axes added after the first, so that it broadcasts to the stacked result.
  Value aligned(size_t input) {
    Axes added = all_axes(result().rank() - node_.inputs[input].rank());
    for (int64_t& axis : added) ++axis;
    return unsqueeze(stacked(input), added);
  }

  // In these two, the inputs after the first `data_inputs` must be shared.
  void on_joined(size_t data_inputs) {
    Values inputs;
    for (size_t i = 0; i < node_.inputs.size(); ++i)
      inputs.push_back(i < data_inputs ? batch_.joined(node_.inputs[i]) : shared(i));
    const Values results = batch_.graph().add_node(node_.op, inputs);
    for (size_t i = 0; i < results.size(); ++i) batch_.set_joined(node_.output(i), results[i]);
  }

  void on_stacked(const Op& op, size_t data_inputs) {
    Values inputs;
    for (size_t i = 0; i < node_.inputs.size(); ++i)
      inputs.push_back(i < data_inputs ? stacked(i) : shared(i));
    const Values results = batch_.graph().add_node(op, inputs);
    for (size_t i = 0; i < results.size(); ++i) batch_.set_stacked(node_.output(i), results[i]);
  }

  /// For an operator whose inputs broadcast, on all but the last `own_axes`.
  void broadcasting(int64_t own_axes) {
    const auto lines_up = [&](Value input) {
      const bool has_first_axis = input.rank() == result().rank();
      return batch_.is_shared(input) ? !has_first_axis || input.shape()[0] == 1
                                     : has_first_axis && input.shape()[0] == result().shape()[0];
    };
    const bool joins = result().rank() > own_axes && std::ranges::all_of(node_.inputs, lines_up);
    Values inputs;
    for (size_t i = 0; i < node_.inputs.size(); ++i)
      inputs.push_back(is_shared(i) ? shared(i)
                       : joins      ? batch_.joined(node_.inputs[i])
                                    : aligned(i));
    joins ? batch_.set_joined(result(), add(inputs)) : give(add(inputs));
  }

  template <class T>
  static std::span<int64_t> axes_of(T& op) {
    if constexpr (requires { op.axes; }) {
      return op.axes;
    } else {
      return {&op.axis, 1};
    }
  }

  template <class T>
  static T shifted(T op) {
    for (int64_t& axis : axes_of(op)) ++axis;
    return op;
  }

  /// Replaces a `T`, which works along the axes that it names and keeps to itself on the others.
  template <class T>
  bool along(size_t data_inputs) {
    if (!is<T>()) return false;
    T op = *node_.op.as<T>();
    const bool joins = node_.inputs[0].rank() > 0 && std::ranges::count(axes_of(op), 0) == 0;
    joins ? on_joined(data_inputs) : on_stacked(shifted(op), data_inputs);
    return true;
  }

  void product() { result().rank() == 2 && is_shared(1) ? on_joined(1) : broadcasting(2); }

  // A scale for each request would cost these their integer kernels, and more than batching gains.
  void on_codes() {
    require(!is<ops::DynamicQuantize>(), "it finds one scale for its whole input");
    const auto* decoding = node_.op.as<ops::Dequantize>();
    require(decoding == nullptr || decoding->block_size == 1, "its input is coded in blocks");
    const bool multiplies = is<ops::IntegerMatMul>();
    for (size_t i = multiplies ? 2 : 1; i < node_.inputs.size(); ++i) shared(i);
    require(!multiplies || shared(2).rank() == 0, "its rows have zero points of their own");
    multiplies ? product() : broadcasting(0);
  }

  void gather(int64_t axis) {
    if (is_shared(1)) return axis > 0 ? on_joined(1) : on_stacked(ops::Gather{1}, 1);
    if (is_shared(0) || axis > 0) return give(move_axis(add({shared(0), stacked(1)}), axis, 0));
    const Value indices = unsqueeze(stacked(1), {stacked(1).rank()});
    give(batch_.graph().add(ops::GatherND{1}, {stacked(0), indices}));
  }

  // Indices address leading axes, so the requests go last.
  void scatter() {
    const auto last = [&](size_t i) { return move_axis(stacked(i), 0, node_.inputs[i].rank()); };
    give(move_axis(add({last(0), shared(1), last(2)}), result().rank(), 0));
  }

  void transposition(const Axes& permutation) {
    if (!permutation.empty() && permutation.front() == 0) return on_joined(1);
    Axes order{0};
    for (const int64_t axis : permutation) order.push_back(axis + 1);
    on_stacked(ops::Transpose{order}, 1);
  }

  void pad() {
    const int64_t rank = result().rank();
    const Value pads = cast(shared(1), element::i64), none = integers(batch_.graph(), {0});
    give(add({stacked(0),
              concat({none, slice(pads, 0, 0, rank), none, slice(pads, 0, rank, 2 * rank)}, 0),
              shared(2)}));
  }

  void recurrence(const ops::Recurrence& op) {
    Values inputs;
    for (size_t i = 0; i < node_.inputs.size(); ++i) {
      const bool is_weight = i == ops::Recurrence::kWeights || i >= op.extra_input();
      const int64_t axis = i == ops::Recurrence::kLengths ? 0 : 1;
      inputs.push_back(is_weight ? shared(i) : batch_.joined(node_.inputs[i], axis));
    }
    const Values results = batch_.graph().add_node(op, inputs);
    for (size_t i = 0; i < results.size(); ++i)
      batch_.set_joined(node_.output(i), results[i], i == 0 ? 2 : 1);
  }

  BatchBuilder& batch_;
  const Node& node_;
};

void replace(BatchBuilder& batch, const Node& node) {
  Graph& graph = batch.graph();
  require(!node.op.is_random(), "each request needs random numbers of its own");
  if (const auto* op = node.op.as<ops::DimValues>()) {
    Dims lengths = op->values;
    for (Dim& length : lengths) length = batch.translate(length);
    return batch.set_shared(node.output(), dim_values(graph, op->type, op->shape, lengths));
  }

  Values inputs;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    inputs.push_back(batch.shared(node.inputs[i]));
    require(inputs.back() || node.op.role(i) != Role::sizing,
            "the shape of its result depends on each request's data");
  }
  if (std::ranges::count(inputs, Value()) > 0) return Replacement(batch, node).make();
  const Values results = graph.add_node(node.op, inputs);
  for (size_t i = 0; i < results.size(); ++i) batch.set_shared(node.output(i), results[i]);
}

}  // namespace

std::unique_ptr<Graph> batched_graph(const Graph& graph) {
  BatchBuilder batch(graph);
  for (const Node& node : graph.nodes()) {
    if (node.op.is<Input>()) continue;
    batch.graph().set_origin(node.origin);
    concerning(*node.origin, [&] { replace(batch, node); });
  }
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    batch.graph().set_origin(graph.outputs()[i].node().origin);
    batch.graph().add_output(graph.output_names()[i], batch.stacked(graph.outputs()[i]));
  }
  return optimize(batch.graph());
}

}  // namespace ferrule::batch
