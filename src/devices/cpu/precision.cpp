#include "devices/cpu/precision.hpp"

#include <hwy/detect_compiler_arch.h>

#include "devices/cpu/multiplier.hpp"

namespace ferrule::cpu {
namespace {

bool gains_from_int16(const Hardware& hardware, const Node& node) {
  const auto* conv = node.op.as<ops::Conv>();
  if (conv != nullptr ? conv->groups > 1 : node.op.as<ops::MatMul>() == nullptr) return false;
  const Tensor& weights = node.inputs[1].constant();
  if (!are_dense(weights)) return false;
  const Shape& shape = weights.get_shape();
  const int64_t columns = conv != nullptr ? shape.front() : shape.back();
  return is_int16(choose_arithmetic(hardware, element_count(shape) / columns, columns));
}

}  // namespace

element::Type choose_precision(Hardware hardware, const Graph& graph, const ModelCost& cost,
                               Settings& settings) {
  const char* key = hint::inference_precision.name();
  const bool is_given = settings.is_given(key);
  const bool is_allowed =
      is_given ? settings.look_up(key, false).as<std::string>().ends_with("16")
               : settings.get(hint::execution_mode) == hint::ExecutionMode::PERFORMANCE;
  hardware.allows_int16 = true;
  const auto gains = [&](const Node& node) { return gains_from_int16(hardware, node); };
  if (is_allowed && HWY_ARCH_X86 &&
      (cost.is_partial || std::ranges::any_of(graph.nodes(), gains))) {
    settings.settle(
        key, element::i16,
        is_given ? fmt::format("{}, as leave to use 16 bits", key) : hint::execution_mode.name());
    settings.remark(
        "i16 is for products and convolutions on dense constant weights, where it is faster. "
        "All else is in f32.");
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
