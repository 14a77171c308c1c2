#pragma once

#include "graph/op.hpp"

namespace ferrule::ops {

/// How a convolution or a pool slides along one spatial axis.
struct WindowAxis {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_begin = 0;
  int64_t pad_end = 0;

  /// From the first tap to the last.
  int64_t extent() const { return (size - 1) * dilation + 1; }
  bool operator==(const WindowAxis&) const = default;
};

struct Window {
  /// With `same_*` the pads follow from the input's size; an odd one goes at the end or the start.
  enum class Padding : uint8_t { given, same_upper, same_lower };
  std::vector<WindowAxis> axes;
  Padding padding = Padding::given;
  /// A last window that overhangs the padding counts, if it starts within the input.
  bool ceil_mode = false;

  /// [batch, channels, positions...] for an input of [batch, any, spatial...]. Checks the window.
  Dims output_shape(const Dims& input, const Dim& channels) const;
  /// The axes, with their pads worked out for this input of [batch, channels, spatial...].
  std::vector<WindowAxis> resolve(std::span<const int64_t> input) const;
  bool operator==(const Window&) const = default;
};

}  // namespace ferrule::ops
