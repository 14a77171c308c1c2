#pragma once

#include "formats/onnx/operators/node_context.hpp"

namespace ferrule::onnx {

/// An LSTM whose first three inputs the caller has read. The other five, the attributes (all but
/// "layout") and the outputs are those of the standard operator.
///
/// `projection` is X times W, without a bias, as [steps, batch, directions * 4 * units].
/// `weights` is R, as [directions, units, 4 * units].
Values finish_lstm(NodeContext& node, Value projection, Value weights);

}  // namespace ferrule::onnx
