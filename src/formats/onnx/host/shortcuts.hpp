#pragma once

#include <functional>
#include <optional>

#include "ferrule/model_builder.hpp"
#include "graph/graph.hpp"

namespace ferrule::onnx {

/// A way to a node's output that goes around the sequence that it reads.
struct Shortcut {
  std::vector<std::string> inputs;
  std::function<Value(const Values& inputs)> formula;
};

/// The node of the same graph that makes a value, or null.
using Producers = std::function<const OnnxNode*(const std::string& value)>;

/// Exporters write PyTorch's split, unbind, stack and cat with sequences that are taken apart again
/// at once. Going around those keeps the model one graph.
std::optional<Shortcut> find_shortcut(const OnnxNode& node, const Producers& producer_of);

}  // namespace ferrule::onnx
