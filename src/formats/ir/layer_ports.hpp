#pragma once

#include <string>
#include <vector>

#include "ferrule/port.hpp"
#include "formats/ir/xml.hpp"

// What a <port> says of its tensor.
namespace ferrule::ir {

/// From a list in which commas part the names, and "\," is a comma of a name.
std::vector<std::string> split_names(std::string_view list);
/// It cannot tell a scalar from a tensor of any rank, nor bounds.
PartialShape shape_of_port(Element port);
/// f32 for a type that Ferrule lacks, or that is left open.
element::Type type_of_port(Element port);
Layout layout_of_port(Element port);

}  // namespace ferrule::ir
