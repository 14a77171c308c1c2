#pragma once

#include "devices/cpu/planners.hpp"
#include "passes/rewrite.hpp"

namespace ferrule::cpu {

/// Finds rotary embedding, however its pairs of features are taken apart and put together.
Value recognize_rotary(Value root, const Uses& uses);

std::vector<Operand> plan_rotary(const Planning& planning, const NodeTask& node);

}  // namespace ferrule::cpu
