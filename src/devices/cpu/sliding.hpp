#pragma once

#include "devices/cpu/destination.hpp"

namespace ferrule::cpu {

/// The order of the axes of [batch, channels, spatial...] that kernels work in.
inline Axes channels_last(size_t rank) { return ending_with(1, all_axes(rank)); }

/// A window over images whose channels are adjacent. A sequence is an image of one row, and a
/// volume one of several planes.
struct Sliding {
  struct Axis {
    ops::WindowAxis window;
    int64_t input_length = 1;
    int64_t input_stride = 0;
    int64_t output_length = 1;

    Interval taps_inside(int64_t output) const {
      return taps_within(window, output, {0, input_length});
    }
    bool is_inside(int64_t output, int64_t tap) const {
      const int64_t position = position_of(window, output, tap);
      return position >= 0 && position < input_length;
    }
    int64_t offset_of(int64_t output, int64_t tap) const {
      return position_of(window, output, tap) * input_stride;
    }
  };

  /// The axes outside a plane.
  struct Planes {
    int64_t image_stride;
    Axis depth;
  };

  int64_t images;
  Planes planes;
  int64_t channels;
  Axis vertical;
  Axis horizontal;

  Sliding(const View& input, const std::vector<ops::WindowAxis>& window, const Shape& output);

  int64_t rows_of_taps() const { return planes.depth.window.size * vertical.window.size; }
  int64_t taps() const { return rows_of_taps() * horizontal.window.size; }
  /// Output planes, rows and pixels are numbered through all the images.
  int64_t rows() const { return images * planes.depth.output_length * vertical.output_length; }
  int64_t pixels() const { return rows() * horizontal.output_length; }

  /// Calls `body(offset, is_inside)` for each input row under the window of this output row.
  void for_each_row_of_taps(int64_t plane, int64_t y, auto body) const {
    const Axis& depth = planes.depth;
    const auto [image, z] = std::div(plane, depth.output_length);
    for (int64_t tap_z = 0; tap_z < depth.window.size; ++tap_z) {
      const int64_t offset = image * planes.image_stride + depth.offset_of(z, tap_z);
      for (int64_t tap_y = 0; tap_y < vertical.window.size; ++tap_y) {
        body(offset + vertical.offset_of(y, tap_y),
             depth.is_inside(z, tap_z) && vertical.is_inside(y, tap_y));
      }
    }
  }
};

/// A depthwise layer's weights, as its kernel reads them.
Operand depthwise_weights(const Planning& planning, const Layer& layer);

/// One row, with its epilogue. Its first input row is under the window's row `first_tap`.
void convolve_depthwise(const Kernels& kernels, SlidingRow row, const float* weights,
                        int64_t group_size, int64_t first_tap, const Destination& destination);

}  // namespace ferrule::cpu
