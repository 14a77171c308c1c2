#pragma once

#include "passes/rewrite.hpp"

namespace ferrule::cpu {

/// Winograd's convolution has no groups, so a few wide ones become layers of their own.
Value split_wide_groups(Value root, const Uses& uses);

}  // namespace ferrule::cpu
