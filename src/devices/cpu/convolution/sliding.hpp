#pragma once

#include "devices/cpu/kernels/images.hpp"
#include "devices/cpu/products/destination.hpp"

namespace ferrule::cpu {

/// A window over images whose channels are adjacent. A sequence is an image of one row, and a
/// volume one of several planes.
struct Sliding {
  struct Axis {
    ops::WindowAxis window;
    int64_t input_length = 1;
    int64_t input_stride = 0;
    int64_t output_length = 1;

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

/// For each output position, one over the number of taps that its average counts.
std::vector<float> average_factors(const Sliding::Axis& axis, bool counts_padding);

/// A depthwise convolution or a pool: a window that keeps each channel to itself.
class WindowLayer {
 public:
  /// A part of the output. If it has several rows, they are whole.
  struct Block {
    int64_t plane;
    Interval rows;
    Interval pixels;
    Interval channels;  // from the start of a vector
  };
  /// The input, at a block's first channel: all of it, or a ring that holds some of its rows.
  struct Input {
    const float* data;
    int64_t first_offset = 0;  // of the row that the ring started with
    int64_t ring_size = 0;

    const float* at(int64_t offset) const {
      return data + (ring_size > 0 ? (offset - first_offset) % ring_size : offset);
    }
  };

  /// `op` is a pool or a fused convolution.
  WindowLayer(const Planning& planning, const Op& op, const Layer& layer, const View& input);

  const Sliding& sliding() const { return sliding_; }
  /// None for a pool.
  std::optional<Operand> plan_weights(const Planning& planning, const Layer& layer) const;
  int64_t scratch_bytes() const;
  int64_t cycles_for(const Hardware& hardware, int64_t pixels) const;
  /// `destination` is at the block's start. `totals` are as `DepthwiseFilter` has them.
  void run(const Block& block, Input input, const float* weights, const Destination& destination,
           float* scratch, float* totals = nullptr) const;

 private:
  void convolve(const SlidingRows& rows, const float* weights, Destination destination,
                float* totals) const;

  const Kernels* kernels_;
  Sliding sliding_;
  int64_t group_size_ = 0;  // none for a pool
  // Of an average pool.
  std::vector<float> row_factors_;
  std::vector<float> column_factors_;
};

}  // namespace ferrule::cpu
