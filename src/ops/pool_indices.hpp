#pragma once

#include "ops/window.hpp"

namespace ferrule::ops {

/// Where a max pool finds each result: the first such index among all the input's elements, or -1
/// for a window that lies wholly in the padding. Input: [batch, channels, spatial...].
struct PoolIndices {
  static constexpr std::string_view name = "PoolIndices";
  Window window;
  /// Within a channel, the first spatial axis counts fastest.
  bool is_column_major = false;

  /// Computes these channels, which are numbered through all the images.
  void compute(const Array& input, const Array& output, Interval channels) const;

  ValueInfo infer(Inputs inputs) const;
  void evaluate(Arrays inputs, Arrays outputs) const {
    compute(inputs[0], outputs[0], {0, inputs[0].size(0, 2)});
  }
  bool operator==(const PoolIndices&) const = default;
};

}  // namespace ferrule::ops
