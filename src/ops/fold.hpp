#pragma once

#include "ops/window.hpp"

namespace ferrule::ops {

/// Adds patches up into images, each where the window would have taken it from.
/// Inputs: the patches [batch, (channel, tap), position], and the images' spatial lengths.
struct Fold {
  static constexpr std::string_view name = "Fold";
  Window window;

  /// Computes these channels, which are numbered through all the images.
  void compute(const Array& input, const Array& output, Interval channels) const;

  Role role(size_t input) const { return input == 0 ? Role::computed : Role::sizing; }
  ValueInfo infer(Inputs inputs) const;
  void evaluate(Arrays inputs, Arrays outputs) const {
    compute(inputs[0], outputs[0], {0, outputs[0].size(0, 2)});
  }
  bool operator==(const Fold&) const = default;
};

}  // namespace ferrule::ops
