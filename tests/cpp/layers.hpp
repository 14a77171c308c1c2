#pragma once

#include "ops/convolution.hpp"
#include "trial.hpp"

// Random layers, for trials of the CPU's products and convolutions.
namespace ferrule::testing {

/// A convolution's result, whose shape the graph may know only in part.
struct Image {
  Value value;
  Shape shape;
};

Value with_activation(Trial& trial, Value x);
/// Any epilogue, for a result of this shape.
Value with_epilogue(Trial& trial, Value x, const Shape& shape);
Image random_image(Trial& trial, const Shape& shape);
Image convolve(Trial& trial, const Image& x, const ops::Conv& conv, int64_t filters,
               bool has_fixed_weights = true);
ops::WindowAxis any_window(Trial& trial);
ops::WindowAxis usual_window(Trial& trial);
Shape shape_under(Trial& trial, const ops::Window& window, int64_t channels, int64_t most_extra);

}  // namespace ferrule::testing
