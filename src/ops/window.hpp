#pragma once

#include "base/strided_loop.hpp"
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
  /// Throws if a number is out of range.
  void check() const;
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

/// One element of a window, with all the places where it lies within the input.
struct WindowTap {
  int64_t index;       // in the window, in row-major order
  StridedLoop places;  // operand 0 is a channel of the output, and operand 1 one of the input

  /// Calls `update(total, x)` at each place, for the totals of one channel of the output.
  template <class T>
  void accumulate(double* totals, const T* channel, auto update) const {
    const StridedLoop::Offsets steps = places.steps();
    places.for_each_run([&](const StridedLoop::Offsets& offsets, int64_t count) {
      for (int64_t i = 0; i < count; ++i) {
        update(totals[offsets[0] + i * steps[0]], channel[offsets[1] + i * steps[1]]);
      }
    });
  }
};

/// The taps that ever meet the input. The shapes are [batch, channels, spatial...].
std::vector<WindowTap> taps_of(std::span<const WindowAxis> axes, std::span<const int64_t> input,
                               std::span<const int64_t> output);

}  // namespace ferrule::ops
