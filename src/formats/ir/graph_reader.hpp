#pragma once

#include "ferrule/model_builder.hpp"
#include "formats/ir/constants.hpp"
#include "formats/ir/xml.hpp"

namespace ferrule::ir {

/// The layers and edges of a <net>, with the bodies of those that have any.
ModelBuilder read_graph(Element net, int64_t ir_version, Constants& constants);

}  // namespace ferrule::ir
