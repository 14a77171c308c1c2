#pragma once

#include <string_view>

#include "formats/onnx/operators/node_context.hpp"
#include "graph/script.hpp"

// The operators that no graph can express: control flow, sequences and optional values. Each file
// in this folder has one family, and ends with its table.
namespace ferrule::onnx {

/// A subgraph, with what the file declares of its outputs.
struct Body : Routine {
  std::vector<Port> declared_results;
};

/// A node that is being written into a script.
struct HostNode {
  /// For its attributes and its opset.
  NodeContext& context;
  Slots inputs;
  Slots outputs;
  /// It has `lower` already, if the node's type is in the catalog too.
  Instruction& instruction;
  Script& script;
  /// Writes the subgraph in this attribute.
  std::function<std::shared_ptr<const Body>(std::string_view attribute)> body;

  Slot input(size_t index) const;
  Slot optional_input(size_t index) const {
    return index < inputs.size() ? inputs[index] : kNoSlot;
  }
  /// Throws if there are more.
  void take_inputs(size_t most) const;
  /// For a node whose only output is what `compute` returns.
  void computes(std::function<Tensor(Host&)> compute) const;
};

struct HostOperator {
  std::string_view op_type;
  void (*write)(const HostNode& node);
};

extern const std::span<const HostOperator> kControlFlowOperators;
extern const std::span<const HostOperator> kContainerOperators;
/// Of OpenVINO's IR.
extern const std::span<const HostOperator> kLoopLayers;

/// These throw if the slot holds anything else.
const Tensor& array_in(Host& host, Slot slot);
const Tensor& sequence_in(Host& host, Slot slot);
int64_t integer_in(Host& host, Slot slot);

/// Does nothing for `kNoSlot`.
void assign(Host& host, Slot slot, Variable variable);

/// A view of one position along an axis, without that axis.
Tensor item_at(const Tensor& array, int64_t axis, int64_t position);
/// Joins arrays, of which there is at least one, along an axis that they have, or along a new one.
Tensor concatenate(const std::vector<Tensor>& arrays, int64_t axis);
Tensor stack(const std::vector<Tensor>& arrays, int64_t axis);

}  // namespace ferrule::onnx
