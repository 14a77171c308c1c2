#include "devices/cpu/fusion.hpp"

#include <algorithm>
#include <array>

#include "base/strided_loop.hpp"
#include "devices/cpu/convolution/blocks.hpp"
#include "devices/cpu/convolution/pixels.hpp"
#include "devices/cpu/convolution/prologue.hpp"
#include "devices/cpu/convolution/wide_groups.hpp"
#include "devices/cpu/kernels/kernels.hpp"
#include "devices/cpu/products/epilogue_rules.hpp"
#include "devices/cpu/products/siblings.hpp"
#include "devices/cpu/quantized/quantized_fusion.hpp"
#include "devices/cpu/steps/decoding.hpp"
#include "devices/cpu/steps/rotary.hpp"
#include "passes/expand_quantization.hpp"
#include "passes/rewrite.hpp"

namespace ferrule::cpu {
namespace {

// Each link has a block of scratch, and all of them should stay in the first level of cache.
constexpr size_t kMaxLinks = 12;

std::optional<Chain::Link> link_for(Value root) {
  if (root.type() != element::f32) return std::nullopt;
  if (const auto* op = root.op<ops::Unary>(); op != nullptr && has_kernel(*op)) return {{*op}};
  if (const auto* op = root.op<ops::Binary>(); op != nullptr && has_kernel(*op)) return {{*op}};
  return std::nullopt;
}

// Makes a chain of one operator and of the chains that only it reads.
Value extend_chain(Value root, const Uses& uses) {
  std::optional<Chain::Link> last = link_for(root);
  if (!last) return {};

  Values absorbed, inputs;
  size_t links = 1;
  const auto add_input = [&](Value value) {
    if (std::ranges::count(inputs, value) == 0) inputs.push_back(value);
  };
  for (const Value argument : root.node().inputs) {
    const auto* chain = argument.op<Chain>();
    // One operand of the loop is the output, and another may be the other argument.
    if (chain != nullptr && uses.is_single(argument) && may_fill(argument, root) &&
        links + chain->links.size() <= kMaxLinks &&
        inputs.size() + argument.node().inputs.size() + 2 <= StridedLoop::kMaxOperands) {
      absorbed.push_back(argument);
      links += chain->links.size();
      std::ranges::for_each(argument.node().inputs, add_input);
    } else {
      add_input(argument);
    }
  }

  Chain merged;
  const auto number_of = [&](Value v) -> size_t {
    return std::ranges::find(inputs, v) - inputs.begin();
  };
  for (const Value argument : root.node().inputs) {
    if (std::ranges::count(absorbed, argument) == 0) {
      last->arguments.push_back(number_of(argument));
      continue;
    }
    const Values& own_inputs = argument.node().inputs;
    const size_t first_result = inputs.size() + merged.links.size();
    for (Chain::Link link : argument.op<Chain>()->links) {
      for (size_t& number : link.arguments) {
        number = number < own_inputs.size() ? number_of(own_inputs[number])
                                            : first_result + number - own_inputs.size();
      }
      merged.links.push_back(std::move(link));
    }
    last->arguments.push_back(inputs.size() + merged.links.size() - 1);
  }
  merged.links.push_back(std::move(*last));
  return root.graph().add(std::move(merged), inputs);
}

}  // namespace

ValueInfo Chain::infer(Inputs inputs) const {
  Dims shape = inputs[0].shape;
  for (size_t i = 1; i < inputs.size(); ++i) shape = broadcast_shapes(shape, inputs[i].shape);
  return {element::f32, std::move(shape)};
}

std::unique_ptr<Graph> fuse(const Graph& graph) {
  // Epilogues cost nothing, so they have the first pick of the elementwise operators.
  constexpr std::array epilogues{resize_bytes,        recognize_pixels, recognize_rotary,
                                 read_cache_directly, start_epilogue,   extend_epilogue};
  constexpr std::array groups{split_wide_groups, extend_block, take_means_from_block, extend_chain,
                              preface_convolution};
  std::unique_ptr<Graph> layers = std::ranges::any_of(graph.nodes(), is_quantization)
                                      ? rewrite(fuse_quantized(graph), epilogues)
                                      : rewrite(graph, epilogues);
  return join_siblings(rewrite(std::move(layers), groups));
}

}  // namespace ferrule::cpu
