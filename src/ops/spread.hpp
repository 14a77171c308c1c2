#pragma once

#include <cmath>

#include "graph/graph.hpp"

namespace ferrule::ops {

/// A reduction of how far elements are from a centre. As a formula, each kind would write out
/// tensors as large as its input. Inputs: the data, then centres in the shape of the result,
/// except for `norm`. The reduced axes stay, with length 1.
struct Spread {
  static constexpr std::string_view name = "Spread";
  enum class Kind : uint8_t {
    norm,         // sqrt(sum(x^2)), where the squares of f32 neither overflow nor vanish
    variance,     // mean((x - centre)^2)
    log_sum_exp,  // log(sum(exp(x - centre))), for a centre that is the greatest x
  };
  Kind kind;
  Axes axes;  // ascending

  ValueInfo infer(Inputs inputs) const;
  void evaluate(Arrays inputs, Arrays outputs) const;
  bool operator==(const Spread&) const = default;
};

/// Finishes `log_sum_exp`. The term of an element at the peak is 1, which would swamp small ones,
/// so such elements are counted and only the other terms are added.
template <class T>
T log_of_sum(T peak_count, T other_terms) {
  return std::log1p(other_terms + (peak_count - 1));
}

}  // namespace ferrule::ops

namespace ferrule {

/// `centres` is an empty handle for a norm.
Value spread(ops::Spread::Kind kind, Value x, Axes axes, Value centres = {});

}  // namespace ferrule
