#pragma once

#include "devices/cpu/destination.hpp"

namespace ferrule::cpu {

/// The order of the axes of [batch, channels, spatial...] that kernels work in.
inline Axes channels_last(size_t rank) { return ending_with(1, all_axes(rank)); }

/// A window over images whose channels are adjacent. A sequence is an image of one row.
struct Sliding {
  struct Axis {
    ops::WindowAxis window;
    int64_t input_length = 1;
    int64_t input_stride = 0;
    int64_t output_length = 1;

    Interval taps_inside(int64_t output) const {
      return taps_within(window, output, {0, input_length});
    }
    int64_t offset_of(int64_t output, int64_t tap) const {
      return position_of(window, output, tap) * input_stride;
    }
  };

  int64_t images;
  int64_t image_stride;
  int64_t channels;
  Axis vertical;
  Axis horizontal;

  Sliding(const View& input, const std::vector<ops::WindowAxis>& window, const Shape& output);

  int64_t taps() const { return vertical.window.size * horizontal.window.size; }
  /// Output rows and pixels are numbered through all the images.
  int64_t rows() const { return images * vertical.output_length; }
  int64_t pixels() const { return rows() * horizontal.output_length; }
};

/// A depthwise layer's weights, as its kernel reads them.
Operand depthwise_weights(const Planning& planning, const Layer& layer);

/// One row, with its epilogue. Its first input row is under the window's row `first_tap`.
void convolve_depthwise(const Kernels& kernels, SlidingRow row, const float* weights,
                        int64_t group_size, int64_t first_tap, const Destination& destination);

}  // namespace ferrule::cpu
