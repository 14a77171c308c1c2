#pragma once

#include "ops/convolution.hpp"
#include "ops/matmul.hpp"

namespace ferrule::ops {

/// A MatMul or a Conv of differences of bytes. Inputs: its two factors, each u8 or i8, and then the
/// zero point of each, which is a scalar or has the factor's rank.
template <class Product>
struct OnCodes {
  static constexpr std::string_view name = Product::name;
  Product product;
  /// Sums in i32 are exact, and wrap. Those in f32 are exact up to 2^24.
  element::Type type = element::i32;

  ValueInfo infer(Inputs inputs) const;
  void evaluate(Arrays inputs, Arrays outputs) const;
  int64_t flops(Inputs inputs, const Shape& output) const { return product.flops(inputs, output); }
  bool operator==(const OnCodes&) const = default;
};

using IntegerMatMul = OnCodes<MatMul>;
using IntegerConv = OnCodes<Conv>;

}  // namespace ferrule::ops
