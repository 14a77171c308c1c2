#pragma once

#include "devices/cpu/planners.hpp"
#include "passes/rewrite.hpp"

namespace ferrule::cpu {

/// Gives attention a cache as it is, and the views that it is seen through. As nodes, each of those
/// would be planned again for every token.
Value read_cache_directly(Value root, const Uses& uses);

/// For what that rule makes, and for any attention that has only a few queries for each head.
std::vector<Operand> plan_decoding(const Planning& planning, const NodeTask& node);

}  // namespace ferrule::cpu
