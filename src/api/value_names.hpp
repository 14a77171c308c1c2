#pragma once

#include <string>

#include "ferrule/model_builder.hpp"

namespace ferrule {

/// True if a value of the model, or of a subgraph, has this name.
bool uses_name(const ModelBuilder& model, const std::string& name);
/// Everywhere: in ports, weights, nodes and subgraphs.
void rename_value(ModelBuilder& model, const std::string& from, const std::string& to);

}  // namespace ferrule
