#include "devices/cpu/quantized/quantized_fusion.hpp"

#include "devices/cpu/narrow/narrow_fusion.hpp"
#include "devices/cpu/quantized/code_rules.hpp"
#include "passes/expand_quantization.hpp"
#include "passes/optimize.hpp"

namespace ferrule::cpu {

std::unique_ptr<Graph> fuse_quantized(const Graph& graph) {
  std::unique_ptr<Graph> result;
  const auto run = [&](std::initializer_list<Rule> phase) {
    result = result ? rewrite(std::move(result), phase) : rewrite(graph, phase);
  };
  run({quantize_as_unsigned, quantize_before_moving, decode_after_moving, pool_codes, tabulate});
  run({start_integer_layer, extend_integer_layer, requantize_in_layer, add_codes_in_layer});
  run({quantize_input_in_layer, combine_codes, skip_round_trip});
  // Operators that read encoded weights where only those are quantised.
  run({multiply_by_narrow_weights, gather_before_decoding});
  result = merge_narrow_products(std::move(result));
  run({rules::decode_weights, convert_codes, rules::expand_quantize, rules::expand_dequantize});
  // Only now has every reader dropped the tables that make u8 into i8.
  run({look_up_in_layer});
  return optimize(std::move(result));
}

}  // namespace ferrule::cpu
