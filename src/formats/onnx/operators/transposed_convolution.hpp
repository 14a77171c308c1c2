#pragma once

#include "graph/graph.hpp"
#include "ops/window.hpp"

namespace ferrule::onnx {

/// A transposed convolution is a sum of copies of the filters, one for each input position and a
/// stride apart. The pads of `axes` crop that sum; a negative `pad_end` extends it.
///
/// Output positions that are a stride apart (a phase) all use the same taps, so this adds one
/// ordinary convolution with a set of output channels for each phase, and interleaves them.
/// `filters` is [channels, outputs / groups, taps...]; `bias` may be an empty handle.
Value convolve_transposed(const std::vector<ops::WindowAxis>& axes, int64_t groups, Value x,
                          Value filters, Value bias);

}  // namespace ferrule::onnx
