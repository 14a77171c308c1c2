#include "devices/gpu/halves.hpp"

#include <algorithm>
#include <ranges>

#include "devices/gpu/fusion.hpp"
#include "devices/gpu/planners.hpp"
#include "graph/encoded_weights.hpp"
#include "graph/graph_copier.hpp"
#include "ops/assembly.hpp"
#include "ops/attention.hpp"
#include "ops/convolution.hpp"
#include "ops/integer_products.hpp"
#include "ops/matmul.hpp"

namespace ferrule::gpu {
namespace {

// A shallower product is no layer, but geometry or positions, such as a rotary embedding's angles.
// It could not fill one step of a matrix unit either.
constexpr int64_t kLeastLayerDepth = 16;

// How many of a node's first inputs are matrices that may be rounded.
size_t rounded_inputs(const Op& op, const Values& inputs, const auto& is_weight) {
  if (inputs.empty() || inputs[0].type() != element::f32) return 0;
  if (op.is<ops::Attention>()) return 3;
  if (op.is<ops::Conv>()) return is_weight(inputs[1]) ? 1 : 0;
  if (!op.is<ops::MatMul>() || !is_weight(inputs[1])) return 0;
  const Dim& depth = inputs[1].shape()[inputs[1].rank() - 2];
  return depth.is_constant() && depth.value() >= kLeastLayerDepth ? 1 : 0;
}

size_t rounded_inputs(const Node& node) {
  const auto* fused = node.op.as<Fused>();
  return rounded_inputs(fused != nullptr ? fused->main.value_or(node.op) : node.op, node.inputs,
                        [](Value value) { return bool(value.constant()); });
}

// Its result has the storage of the inputs that it moves.
bool passes_storage_on(const Node& node) { return node.op.is_view() || node.op.is<ops::Concat>(); }

/// What the readers of each value make of f16, by value id.
struct Readers {
  std::vector<bool> would_round;
  std::vector<bool> need_f32;

  explicit Readers(const Graph& graph)
      : would_round(graph.value_count()), need_f32(graph.value_count()) {
    for (const Value output : graph.outputs()) need_f32[output.id()] = true;
    for (const Node& node : std::views::reverse(graph.nodes())) {
      const bool passes = passes_storage_on(node);
      // The others rank their inputs, or move their bits.
      const bool converts =
          node.op.is<Fused>() || is_elementwise(node.op) || takes_epilogue(node.op);
      const size_t rounded = rounded_inputs(node);
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        const size_t input = node.inputs[i].id(), result = node.first_value_id;
        if (passes ? would_round[result] : i < rounded) would_round[input] = true;
        if (node.op.role(i) == Role::sizing || (passes ? need_f32[result] : !converts)) {
          need_f32[input] = true;
        }
      }
    }
  }
};

}  // namespace

bool keeps_scale(const Expression& expression) {
  if (!expression.op) return true;
  using enum ops::Unary::Kind;
  constexpr std::array activations{clip,       elu,        gelu,    gelu_tanh, hard_sigmoid,
                                   hard_swish, leaky_relu, sigmoid, silu,      tanh};
  const auto* unary = expression.op->as<ops::Unary>();
  const bool is_mild = unary != nullptr ? std::ranges::count(activations, unary->kind) > 0
                                        : *expression.op == ops::Binary{ops::Binary::Kind::add};
  return is_mild && std::ranges::all_of(expression.arguments, keeps_scale);
}

bool suits_halves(const Graph& graph) {
  // Their sums of codes are far past the range of f16.
  const auto multiplies_codes = [](const Node& node) {
    return node.op.is<ops::IntegerConv, ops::IntegerMatMul>();
  };
  const std::vector<bool> is_decoded = find_decoded_weights(graph);
  const auto is_weight = [&](Value value) { return value.constant() || is_decoded[value.id()]; };
  return std::ranges::none_of(graph.nodes(), multiplies_codes) &&
         std::ranges::any_of(graph.nodes(), [&](const Node& node) {
           return rounded_inputs(node.op, node.inputs, is_weight) > 0;
         });
}

// A value is kept in f16 if a layer would round it anyway, or if it is the result of a convolution
// or of attention. A MatMul's result also follows its residual. So the stream of a transformer that
// normalises before each block, which can pass 65,504, stays in f32, as do logits and masks.
std::unique_ptr<Graph> mark_halves(const Graph& graph) {
  const Readers readers(graph);
  std::vector<bool> in_half(graph.value_count());
  const auto is_half = [&](Value value) -> bool { return in_half[value.id()]; };
  const auto marked = [&](const Node& node) -> Op {
    if (node.inputs.empty()) return node.op;
    const Value result = node.output();
    if (passes_storage_on(node)) {
      in_half[result.id()] =
          node.op.is_view() ? is_half(node.inputs[0]) : std::ranges::all_of(node.inputs, is_half);
    }
    std::optional<Fused> fused = as_fused(result);
    if (!fused) return node.op;
    Halves& halves = fused->halves;
    halves.multiplies = rounded_inputs(node) > 0;
    const bool follows_sums =
        halves.multiplies && keeps_scale(fused->epilogue) &&
        (!fused->main->is<ops::MatMul>() ||
         std::ranges::any_of(std::span(node.inputs).subspan(fused->main_inputs), is_half));
    halves.stores = result.type() == element::f32 && !is_tiny(result) &&
                    !readers.need_f32[result.id()] &&
                    (readers.would_round[result.id()] || follows_sums);
    in_half[result.id()] = halves.stores;
    return halves == Halves() ? node.op : *fused;
  };

  GraphCopier copier(graph);
  for (const Node& node : graph.nodes()) {
    if (copier.has_copied(node)) continue;
    Values inputs = node.inputs;
    for (Value& input : inputs) input = copier.copy_of(input);
    copier.graph().set_origin(node.origin);
    const Values results = copier.graph().add_node(marked(node), inputs);
    for (size_t i = 0; i < results.size(); ++i) copier.replace(node.output(i), results[i]);
  }
  return std::move(copier).finish();
}

}  // namespace ferrule::gpu
