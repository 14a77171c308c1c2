#include "devices/cpu/planners.hpp"

namespace ferrule::cpu {

std::vector<Operand> plan_mixed_types(const Planning& /*planning*/, const NodeTask& /*node*/) {
  return {};
}

}  // namespace ferrule::cpu
