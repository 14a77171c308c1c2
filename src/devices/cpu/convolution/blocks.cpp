#include "devices/cpu/convolution/blocks.hpp"

#include <ranges>

#include "devices/cpu/kernels/images.hpp"
#include "ops/pooling.hpp"
#include "ops/reduction.hpp"

namespace ferrule::cpu {
namespace {

using Convolution = Fused<ops::Conv>;

bool is_depthwise(Value value) {
  const auto* conv = value.op<Convolution>();
  if (conv == nullptr || value.rank() != 4) return false;
  const int64_t groups = conv->main.groups;
  return groups > 1 && value.input(0).shape()[1] == groups && value.shape()[1] == groups;
}

bool is_window_layer(Value value) {
  return is_depthwise(value) ||
         (value.is<ops::Pool>() && value.rank() == 4 && value.type() == element::f32);
}

bool has_residual(const Op& op) {
  const auto* conv = op.as<Convolution>();
  return conv != nullptr && conv->epilogue.residual != Epilogue::Residual::none;
}

WindowBlock::Member member_for(Value value) { return {value.node().op, value.node().origin}; }

// The block that `value` is or could start, if it ends with its window layer.
std::optional<WindowBlock> open_block(Value value) {
  if (is_window_layer(value)) return WindowBlock{{member_for(value)}};
  const auto* block = value.op<WindowBlock>();
  const bool is_open = block != nullptr && !block->gives_means &&
                       block->members.size() == (block->starts_dense ? 2 : 1);
  return is_open ? std::optional(*block) : std::nullopt;
}

// The values from `gate` back to a mean over the pixels of `image`, if each reads the next and
// nothing else does. Otherwise none.
Values path_to_mean(Value gate, Value image, const Uses& uses) {
  constexpr size_t longest = 16;  // two layers and their activations, spelled out
  for (Values path{gate}; path.size() <= longest; path.push_back(path.back().input(0))) {
    const Node& node = path.back().node();
    if (!uses.is_single(path.back()) || node.inputs.empty() || node.outputs.size() > 1) break;
    if (node.inputs[0] != image) continue;
    return node.op == ops::Reduce{ops::Reduce::Kind::mean, {2, 3}} ? path : Values();
  }
  return {};
}

Value gate_by_own_means(Value root, Value image, Value gate, const Uses& uses) {
  std::optional<WindowBlock> block = open_block(image);
  if (!block || uses.count(image) != 2) return {};
  const Op& last = block->members.back().op;
  if (!last.is<Convolution>() || has_residual(last)) return {};
  // The kernel sums what it has in its registers.
  const Epilogue& epilogue = last.as<Convolution>()->epilogue;
  if (!DepthwiseFilter::applies(epilogue.activation) || epilogue.factors != nullptr) return {};
  const Values path = path_to_mean(gate, image, uses);
  if (path.empty()) return {};

  Graph& graph = root.graph();
  block->gives_means = true;
  graph.set_origin(image.node().origin);
  const Values results = graph.add_node(std::move(*block), image.node().inputs);
  gate = results[1];
  for (const Value old : path | std::views::reverse | std::views::drop(1)) {
    Values inputs = old.node().inputs;
    inputs[0] = gate;
    graph.set_origin(old.node().origin);
    gate = graph.add(old.node().op, inputs);
  }
  graph.set_origin(root.node().origin);
  return graph.add(root.node().op, {results[0], gate});
}

}  // namespace

size_t WindowBlock::Member::other_input_count() const {
  const auto* conv = op.as<Convolution>();
  return conv != nullptr ? 1 + conv->epilogue.input_count() : 0;
}

std::vector<ValueInfo> WindowBlock::infer(Inputs inputs) const {
  ValueInfo data = inputs[0];
  size_t next = 1;
  for (const Member& member : members) {
    std::vector<const ValueInfo*> own{&data};
    while (own.size() <= member.other_input_count()) own.push_back(&inputs[next++]);
    data = member.op.infer({own}).front();
  }
  if (!gives_means) return {data};
  return {data, {element::f32, {data.shape[0], data.shape[1], 1, 1}}};
}

Value extend_block(Value root, const Uses& uses) {
  const auto* conv = root.op<Convolution>();
  const bool is_pointwise = conv != nullptr && conv->main.groups == 1 &&
                            conv->main.window.axes == std::vector<ops::WindowAxis>(2);
  if (!is_pointwise && !is_window_layer(root)) return {};
  const Value before = root.input(0);
  if (!uses.is_single(before)) return {};

  std::optional<WindowBlock> block;
  if (is_pointwise) {
    block = open_block(before);
  } else if (const auto* dense = before.op<Convolution>();
             dense != nullptr && dense->main.groups == 1) {
    block = {{member_for(before)}, /*starts_dense=*/true};
  }
  if (!block || has_residual(block->members.back().op)) return {};
  block->members.push_back(member_for(root));
  root.graph().set_origin(before.node().origin);
  Values inputs = before.node().inputs;
  inputs.insert(inputs.end(), root.node().inputs.begin() + 1, root.node().inputs.end());
  return root.graph().add(std::move(*block), inputs);
}

Value take_means_from_block(Value root, const Uses& uses) {
  if (root.node().op != ops::Binary{ops::Binary::Kind::multiply}) return {};
  const Value gated = gate_by_own_means(root, root.input(0), root.input(1), uses);
  return gated ? gated : gate_by_own_means(root, root.input(1), root.input(0), uses);
}

}  // namespace ferrule::cpu
