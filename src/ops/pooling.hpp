#pragma once

#include "ops/window.hpp"

namespace ferrule::ops {

/// Input: [batch, channels, spatial...].
struct Pool {
  static constexpr std::string_view name = "Pool";
  enum class Kind : uint8_t {
    max,                  // NaN wins
    average,              // of the taps within the input
    average_with_padding  // of the taps within the input and its pads
  };
  Kind kind;
  Window window;

  ValueInfo infer(Inputs inputs) const;
  void evaluate(Arrays inputs, Arrays outputs) const;
  bool operator==(const Pool&) const = default;
};

}  // namespace ferrule::ops
