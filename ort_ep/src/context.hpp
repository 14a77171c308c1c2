#pragma once

#include "ferrule/compiled_model.hpp"
#include "import.hpp"
#include "target.hpp"

// An EPContext node stands for a partition, and holds or names its export.
namespace ferrule::ort {

/// Whether it is one that this provider wrote.
bool is_context(Ort::ConstNode node);

/// `piece` is such a node alone, with its inputs and outputs.
CompiledModel load_context(const Piece& piece, const Target& target);

/// The node that takes the fused node's place, which ONNX Runtime finds by that one's `name`.
/// `number` is the partition's in its session.
Ort::Node write_context(const CompiledModel& compiled, const Piece& piece, const std::string& name,
                        size_t number, const ContextOptions& options);

}  // namespace ferrule::ort
