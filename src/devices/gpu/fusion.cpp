#include "devices/gpu/fusion.hpp"

#include <algorithm>
#include <array>

#include "devices/gpu/projections.hpp"
#include "devices/gpu/quantization.hpp"
#include "graph/deduce.hpp"
#include "ops/attention.hpp"
#include "ops/formula.hpp"
#include "passes/expand_quantization.hpp"
#include "passes/rewrite.hpp"

namespace ferrule::gpu {
namespace {

// A kernel's parameters have to fit in 1,024 bytes, and each leaf takes up to a dozen of them.
constexpr size_t kMaxExpressionSize = 24;
constexpr size_t kMaxLeaves = 6;

/// Builds the kernel of one elementwise operator out of those that only it reads.
class Merger {
 public:
  Value merge(Value root, const Uses& uses) {
    const Values& arguments = root.node().inputs;
    fused_.epilogue = {root.type(), 0, root.node().op, std::vector<Expression>(arguments.size())};
    // The latest first, so that a kernel never waits for its epilogue's inputs.
    Axes order = all_axes(arguments.size());
    std::ranges::sort(order, std::greater(), [&](int64_t i) { return arguments[i].id(); });
    for (const int64_t i : order) {
      const Value argument = arguments[i];
      const bool is_free = uses.is_single(argument) && may_fill(argument, root);
      const std::optional<Fused> part = is_free ? as_fused(argument) : std::nullopt;
      fused_.epilogue.arguments[i] = part && has_room_for(*part, argument)
                                         ? absorb(*part, argument.node())
                                         : Expression{argument.type(), number_of(argument)};
    }
    main_inputs_.insert(main_inputs_.end(), leaves_.begin(), leaves_.end());
    return root.graph().add(fused_, main_inputs_);
  }

 private:
  bool has_room_for(const Fused& part, Value argument) const {
    return !(part.main && fused_.main) &&
           fused_.epilogue.size() + part.epilogue.size() <= kMaxExpressionSize &&
           leaves_.size() + argument.node().inputs.size() - part.main_inputs < kMaxLeaves;
  }

  size_t number_of(Value leaf) {
    if (std::ranges::count(leaves_, leaf) == 0) leaves_.push_back(leaf);
    return std::ranges::find(leaves_, leaf) - leaves_.begin();
  }

  Expression absorb(const Fused& part, const Node& node) {
    if (part.main) {
      fused_.main = part.main;
      fused_.main_inputs = part.main_inputs;
      main_inputs_.assign(node.inputs.begin(), node.inputs.begin() + part.main_inputs);
      node.graph->set_origin(node.origin);
    }
    return renumbered(part.epilogue, std::span(node.inputs).subspan(part.main_inputs));
  }

  Expression renumbered(Expression expression, std::span<const Value> leaves) {
    for (Expression& argument : expression.arguments) argument = renumbered(argument, leaves);
    if (!expression.op && expression.input != Expression::kComputed) {
      expression.input = number_of(leaves[expression.input]);
    }
    return expression;
  }

  Fused fused_{};
  Values main_inputs_;
  Values leaves_;
};

Value merge_elementwise(Value root, const Uses& uses) {
  return is_elementwise(root.node().op) && !is_tiny(root) ? Merger().merge(root, uses) : Value();
}

// Libraries know only masks that are added. A filler that swallows any score is as good as one.
Value add_boolean_mask(Value root, const Uses& /*uses*/) {
  constexpr float swallowing = -1e30F;
  const auto* attention = root.op<ops::Attention>();
  Values inputs = root.node().inputs;
  if (attention == nullptr || inputs.back().type() != element::boolean ||
      attention->filler > swallowing) {
    return {};
  }
  const Value visible = inputs.back(), filler = scalar_like(root, attention->filler);
  const Value mask = inputs.size() > 4 ? inputs[3] : scalar_like(root, 0);
  const bool adds_to_filler = inputs.size() > 4 && !attention->adds_mask_first;
  inputs.resize(3);
  inputs.push_back(select(visible, mask, adds_to_filler ? filler + mask : filler));
  return root.graph().add(*attention, inputs);
}

}  // namespace

bool is_tiny(Value value) {
  return is_static(value.shape()) && product(value.shape()).value() <= kMaxContents;
}

std::optional<Fused> as_fused(Value value) {
  if (const auto* fused = value.op<Fused>()) return *fused;
  const Node& node = value.node();
  if (!takes_epilogue(node.op) || value.constant()) return std::nullopt;
  return Fused{node.op, node.inputs.size(), {value.type()}};
}

ValueInfo Fused::infer(Inputs inputs) const {
  Dims shape = main ? main->infer(inputs.first(main_inputs)).front().shape : Dims();
  for (size_t i = main_inputs; i < inputs.size(); ++i)
    shape = broadcast_shapes(shape, inputs[i].shape);
  return {epilogue.type, std::move(shape)};
}

int64_t Fused::flops(Inputs inputs, const Shape& output) const {
  return main ? main->flops(inputs.first(main_inputs), output) : 0;
}

std::unique_ptr<Graph> fuse(const Graph& graph, const Target& target) {
  auto plain =
      std::ranges::any_of(graph.nodes(), is_quantization) ? expand_quantization(graph) : nullptr;
  if (target.allows_f16) {
    if (target.library) plain = join_projections(plain ? *plain : graph);
    plain = rewrite(plain ? *plain : graph, std::array<Rule, 1>{add_boolean_mask});
  }
  auto fused = rewrite(plain ? *plain : graph, std::array<Rule, 1>{merge_elementwise});
  return target.allows_f16 ? mark_halves(*fused) : std::move(fused);
}

}  // namespace ferrule::gpu
