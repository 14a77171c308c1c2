#pragma once

#include "config/settings.hpp"
#include "devices/cpu/hardware.hpp"
#include "runtime/model_cost.hpp"

namespace ferrule::cpu {

/// Settles INFERENCE_PRECISION_HINT: i16 if the user allows 16 bits and a layer will use them.
element::Type choose_precision(Hardware hardware, const Graph& graph, const ModelCost& cost,
                               Settings& settings);

}  // namespace ferrule::cpu
