#pragma once

#include "graph/op.hpp"

namespace ferrule::ops {

/// Inputs: the data, and for each of `axes` either its new length (i64) or a scale factor (f32).
struct Resize {
  static constexpr std::string_view name = "Resize";
  /// All but the first take the nearest element, and say which that is.
  enum class Sampling : uint8_t { linear, round_prefer_floor, round_prefer_ceil, floor, ceil };
  /// Where an output position lies in the input. The names and formulas are ONNX's.
  enum class Coordinates : uint8_t {
    half_pixel,
    half_pixel_symmetric,
    pytorch_half_pixel,
    tf_half_pixel_for_nn,
    align_corners,
    asymmetric,
    tf_crop_and_resize,
  };
  Axes axes;
  Sampling sampling;
  Coordinates coordinates;
  /// For a crop: each axis's start, then each one's end, as fractions; and what lies outside.
  std::vector<double> region;
  float outside = 0;

  Role role(size_t input) const { return input == 0 ? Role::computed : Role::sizing; }
  ValueInfo infer(Inputs inputs) const;
  void evaluate(Arrays inputs, Arrays outputs) const;
  bool operator==(const Resize&) const = default;
};

}  // namespace ferrule::ops
