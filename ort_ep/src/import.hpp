#pragma once

#include <memory>
#include <vector>

#include "ferrule/model.hpp"
#include "options.hpp"
#include "values.hpp"

namespace ferrule::ort {

using Nodes = std::vector<Ort::ConstNode>;
using ValueInfos = std::vector<Ort::ConstValueInfo>;

/// An optional one that is left out has an empty name.
std::vector<std::string> names_of(const ValueInfos& values);

/// With those that its subgraphs read from around it, and without optional ones that are left out.
ValueInfos values_read_by(Ort::ConstNode node);
ValueInfos values_made_by(Ort::ConstNode node);

/// Some nodes of a graph, in an order in which they can run, and the values that enter and leave.
/// Constant initializers are not among the inputs.
struct Piece {
  Ort::ConstGraph graph;
  Nodes nodes;
  ValueInfos inputs;
  ValueInfos outputs;
};

/// Its operations are in the order of the nodes.
std::shared_ptr<Model> import_model(const Piece& piece, const Options& options, Ownership weights);

}  // namespace ferrule::ort
