#include "devices/cpu/precision.hpp"

#include <hwy/detect_compiler_arch.h>

#include "devices/cpu/convolution/blocks.hpp"
#include "devices/cpu/convolution/prologue.hpp"
#include "devices/cpu/narrow/narrow_fusion.hpp"
#include "devices/cpu/narrow/narrow_product.hpp"
#include "devices/cpu/products/scaled_form.hpp"
#include "devices/cpu/products/siblings.hpp"

namespace ferrule::cpu {
namespace {

bool takes_int16(const Hardware& hardware, const Op& op, std::span<const Value> others);

/// For layers whose inputs after the data come one after another in `others`.
bool any_takes_int16(const Hardware& hardware, const auto& members, std::span<const Value> others) {
  for (const auto& member : members) {
    if constexpr (requires { member.op; }) {
      if (takes_int16(hardware, member.op, others)) return true;
      others = others.subspan(member.other_input_count());
    } else {
      if (takes_int16(hardware, member, others)) return true;
      others = others.subspan(member.epilogue.has_bias ? 2 : 1);
    }
  }
  return false;
}

// What the planners will choose, given enough rows. `others` are the inputs after the data.
bool takes_int16(const Hardware& hardware, const Op& op, std::span<const Value> others) {
  const auto pays = [&](int64_t depth, int64_t columns) {
    return is_int16(choose_arithmetic(hardware, depth, columns));
  };
  if (const auto* product = op.as<Fused<NarrowMatMul>>()) {
    const NarrowMatrix& matrix = *product->main.matrix;
    return !multiplies_bytes(hardware, matrix) && pays(matrix.format().depth, matrix.columns());
  }
  if (const auto* product = op.as<Fused<ops::MatMul>>(); product && product->has_dense_weights) {
    const Shape shape = to_shape(others[0].shape());
    const int64_t depth = shape[shape.size() - 2], columns = shape.back();
    return element_count(shape) == depth * columns && pays(depth, columns);
  }
  if (const auto* conv = op.as<Fused<ops::Conv>>(); conv && conv->has_dense_weights) {
    const Shape shape = to_shape(others[0].shape());
    return conv->main.groups == 1 && pays(element_count(shape) / shape[0], shape[0]);
  }
  if (const auto* prefaced = op.as<PrefacedConv>()) {
    return takes_int16(hardware, prefaced->conv, others.subspan(prefaced->chain_inputs - 1));
  }
  if (const auto* block = op.as<WindowBlock>()) {
    return any_takes_int16(hardware, block->members, others);
  }
  const auto* siblings = op.as<SiblingProducts>();
  return siblings != nullptr && any_takes_int16(hardware, siblings->members, others);
}

bool takes_int16(const Hardware& hardware, const Node& node) {
  if (node.inputs.empty()) return false;
  if (!node.op.is<ops::Attention>()) {
    return takes_int16(hardware, node.op, std::span(node.inputs).subspan(1));
  }
  const auto may_be_long = [](Value rows) {
    const Dim& length = rows.shape()[rows.rank() - 2];
    return !length.is_constant() || length.value() >= kLeastInt16Side;
  };
  return node.output().type() == element::f32 && may_be_long(node.inputs[0]) &&
         may_be_long(node.inputs[2]);
}

}  // namespace

element::Type choose_precision(Hardware hardware, const Graph& fused, const ModelCost& cost,
                               Settings& settings) {
  const char* key = hint::inference_precision.name();
  const bool is_given = settings.is_given(key);
  const bool is_allowed =
      is_given ? settings.look_up(key, false).as<std::string>().ends_with("16")
               : settings.get(hint::execution_mode) == hint::ExecutionMode::PERFORMANCE;
  hardware.allows_int16 = true;
  const auto gains = [&](const Node& node) { return takes_int16(hardware, node); };
  if (is_allowed && HWY_ARCH_X86 &&
      (cost.is_partial || std::ranges::any_of(fused.nodes(), gains))) {
    settings.settle(
        key, element::i16,
        is_given ? fmt::format("{}, as leave to use 16 bits", key) : hint::execution_mode.name());
    settings.remark(
        "i16 is for attention, and for products and convolutions on dense constant weights, where "
        "it is faster. All else is in f32.");
    return element::i16;
  }
  const char* obstacle = !is_allowed    ? ""
                         : HWY_ARCH_X86 ? "no layer of the model would gain from 16 bits"
                                        : "16 bits are no faster on this CPU";
  if (is_allowed && !is_given) settings.remark(fmt::format("PERFORMANCE keeps f32: {}.", obstacle));
  settings.settle(key, element::f32, "default", obstacle);
  return element::f32;
}

}  // namespace ferrule::cpu
