#pragma once

#include "ops/convolution.hpp"

namespace ferrule::ops {

/// A convolution without a bias that a device must compute as plain sums of products, in any order,
/// and never through a transform such as Winograd's. So it is exact on integers whose sums fit.
struct ExactConv {
  static constexpr std::string_view name = "ExactConv";
  Conv conv;

  ValueInfo infer(Inputs inputs) const { return conv.infer(inputs); }
  void evaluate(Arrays inputs, Arrays outputs) const { conv.evaluate(inputs, outputs); }
  int64_t flops(Inputs inputs, const Shape& output) const { return conv.flops(inputs, output); }
  bool operator==(const ExactConv&) const = default;
};

}  // namespace ferrule::ops
