#pragma once

#include <limits>

#include "graph/op.hpp"

namespace ferrule::ops {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

struct Unary {
  static constexpr std::string_view name = "Unary";
  enum class Kind : uint8_t {
    // For all numbers.
    abs,
    negate,
    sign,
    clip,  // to [alpha, beta]; NaN stays NaN
    // For reals.
    acos,
    acosh,
    asin,
    asinh,
    atan,
    atanh,
    ceil,
    cos,
    cosh,
    elu,  // alpha (exp(x) - 1) below zero
    erf,
    exp,
    expm1,
    floor,
    gelu,
    gelu_tanh,
    hard_sigmoid,  // alpha x + beta, clipped to [0, 1]
    hard_swish,
    leaky_relu,  // alpha x below zero
    log,
    log1p,
    round,  // halves to even
    sigmoid,
    silu,
    sin,
    sinh,
    softplus,
    sqrt,
    tan,
    tanh,
  };
  Kind kind;
  float alpha = 0;
  float beta = 0;

  ValueInfo infer(Inputs inputs) const;
  void evaluate(Arrays inputs, Arrays outputs) const;
  bool operator==(const Unary&) const = default;
};

inline constexpr Unary kRelu{Unary::Kind::clip, 0, kInfinity};

/// Two inputs of one type, broadcast together. On booleans, `min` is "and" and `max` is "or".
struct Binary {
  static constexpr std::string_view name = "Binary";
  enum class Kind : uint8_t {
    add,
    subtract,
    multiply,
    divide,  // integers round towards zero
    power,
    min,  // NaN wins
    max,
    modulo,     // with the sign of the divisor
    remainder,  // with the sign of the dividend
                // For integers.
    bit_and,
    bit_or,
    bit_xor,
    shift_left,
    shift_right,
    // These give booleans.
    equal,
    less,
    less_equal,
  };
  Kind kind;

  bool is_comparison() const { return kind >= Kind::equal; }
  bool is_commutative() const;
  ValueInfo infer(Inputs inputs) const;
  void evaluate(Arrays inputs, Arrays outputs) const;
  bool operator==(const Binary&) const = default;
};

/// Inputs: a condition, the elements where it holds, and those where it does not; all broadcast.
struct Select {
  static constexpr std::string_view name = "Select";

  Role role(size_t input) const { return input == 0 ? Role::computed : Role::moved; }
  ValueInfo infer(Inputs inputs) const;
  void evaluate(Arrays inputs, Arrays outputs) const;
  bool operator==(const Select&) const = default;
};

struct Cast {
  static constexpr std::string_view name = "Cast";
  element::Type to;

  ValueInfo infer(Inputs inputs) const;
  void evaluate(Arrays inputs, Arrays outputs) const { convert(inputs[0], outputs[0]); }
  bool operator==(const Cast&) const = default;
};

}  // namespace ferrule::ops
