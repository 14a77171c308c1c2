#pragma once

#include "formats/onnx/topology.hpp"
#include "graph/script.hpp"

namespace ferrule::onnx {

/// The types of the operators that the node needs, in its subgraphs too, and that Ferrule lacks.
std::set<std::string> missing_operators(const OnnxNode& node);

/// The script from these inputs, weights or nodes' only outputs to these values. It refers to
/// `model`.
Script write_script(const ModelBuilder& model, const Topology& topology,
                    const std::vector<std::string>& inputs,
                    const std::vector<std::string>& outputs);

}  // namespace ferrule::onnx
