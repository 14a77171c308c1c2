#pragma once

#include <string>

#include "ferrule/model.hpp"

namespace ferrule::cli {

/// The model's graph in Graphviz's DOT language, with a colour for each affinity. An edge between
/// two devices is bold, and has its value's name.
std::string draw(const Model& model);

}  // namespace ferrule::cli
