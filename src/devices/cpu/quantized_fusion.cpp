#include "devices/cpu/quantized_fusion.hpp"

#include <array>

#include "devices/cpu/narrow_fusion.hpp"
#include "passes/expand_quantization.hpp"
#include "passes/optimize.hpp"

namespace ferrule::cpu {

std::unique_ptr<Graph> fuse_quantized(const Graph& graph) {
  // Operators that read encoded weights where only those are quantised.
  const std::vector<Rule> weights_alone{multiply_by_narrow_weights, gather_before_decoding};
  constexpr std::array<Rule, 4> rest{rules::decode_weights, rules::expand_dynamic_quantize,
                                     rules::expand_quantize, rules::expand_dequantize};
  return optimize(*rewrite(*merge_narrow_products(*rewrite(graph, weights_alone)), rest));
}

}  // namespace ferrule::cpu
