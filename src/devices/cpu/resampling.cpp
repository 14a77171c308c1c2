#include "devices/cpu/planners.hpp"

namespace ferrule::cpu {

std::vector<Operand> plan_resampling(const Planning& /*planning*/, const NodeTask& /*node*/) {
  return {};
}

}  // namespace ferrule::cpu
