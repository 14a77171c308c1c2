#pragma once

#include "graph/op.hpp"

// Operators that rearrange their first input without computing. Each is a change of strides.
namespace ferrule::ops {

/// Inputs: the data, and its new shape, in which one length may be -1.
struct Reshape {
  static constexpr std::string_view name = "Reshape";
  /// A 0 in the new shape stands for the input's length on that axis.
  bool zero_copies = false;

  ValueInfo infer(Inputs inputs) const;
  std::optional<View> view(const View& input, Inputs inputs, const Shape& output) const;
  bool operator==(const Reshape&) const = default;
};

struct Transpose {
  static constexpr std::string_view name = "Transpose";
  Axes permutation;

  ValueInfo infer(Inputs inputs) const;
  std::optional<View> view(const View& input, Inputs inputs, const Shape& output) const;
  bool operator==(const Transpose&) const = default;
};

/// Inputs: the data, then starts, ends and steps, one of each for each of `axes`. As in ONNX, a
/// negative position counts from the end, and positions are clamped.
struct Slice {
  static constexpr std::string_view name = "Slice";
  Axes axes;

  ValueInfo infer(Inputs inputs) const;
  std::optional<View> view(const View& input, Inputs inputs, const Shape& output) const;
  bool operator==(const Slice&) const = default;
};

/// Inputs: the data, and a shape to broadcast it with.
struct Expand {
  static constexpr std::string_view name = "Expand";

  ValueInfo infer(Inputs inputs) const;
  std::optional<View> view(const View& input, Inputs inputs, const Shape& output) const;
  bool operator==(const Expand&) const = default;
};

}  // namespace ferrule::ops
