#pragma once

#include "ops/resampling_pass.hpp"

namespace ferrule::ops {

/// Inputs: the data; for each of `axes` either its new length (i64) or a scale factor (f32); and
/// for a crop, each axis's start and then each one's end, as fractions (f64).
struct Resize {
  static constexpr std::string_view name = "Resize";
  /// All but the first two take the nearest element, of any type, and say which that is.
  enum class Sampling : uint8_t {
    linear,
    cubic,
    round_prefer_floor,
    round_prefer_ceil,
    floor,
    ceil,
  };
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
  /// With the last two, all axes have one scale, and the new lengths are only bounds.
  enum class Fit : uint8_t { stretch, not_larger, not_smaller };
  Axes axes;
  Sampling sampling;
  Coordinates coordinates;
  Fit fit = Fit::stretch;
  /// The filter widens by as much as the axis shrinks.
  bool antialiases = false;
  /// Taps past an edge are dropped, where they would otherwise repeat it.
  bool excludes_outside = false;
  float cubic_slope = 0;
  /// What a crop finds outside the data.
  float outside = 0;

  bool interpolates() const { return sampling <= Sampling::cubic; }
  /// The work, for data that is dense in `order` and stays so. `parameters` are the other inputs.
  std::vector<ResamplingPass> passes(element::Type type, Shape input, const Shape& output,
                                     const Axes& order, Arrays parameters) const;

  Role role(size_t input) const { return input == 1 ? Role::sizing : Role::computed; }
  ValueInfo infer(Inputs inputs) const;
  void evaluate(Arrays inputs, Arrays outputs) const;
  bool operator==(const Resize&) const = default;
};

}  // namespace ferrule::ops
