#pragma once

#include "ops/window.hpp"

namespace ferrule::ops {

/// Inputs: [batch, channels, spatial...], filters [outputs, channels / groups, taps...], and
/// perhaps a bias [outputs].
struct Conv {
  static constexpr std::string_view name = "Conv";
  Window window;
  int64_t groups = 1;

  ValueInfo infer(Inputs inputs) const;
  void evaluate(Arrays inputs, Arrays outputs) const;
  int64_t flops(Inputs inputs, const Shape& output) const;
  bool operator==(const Conv&) const = default;
};

}  // namespace ferrule::ops
