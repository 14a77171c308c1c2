#pragma once

#include "config/settings.hpp"
#include "devices/cpu/hardware.hpp"
#include "runtime/model_cost.hpp"

namespace ferrule::cpu {

/// On Zen 5, scaling attention's keys and values pays from about this many queries, and scaling the
/// queries from as many keys.
inline constexpr int64_t kLeastInt16Side = 24;

/// Settles INFERENCE_PRECISION_HINT: i16 if the user allows 16 bits and a layer can use them.
/// `fused` is what `fuse` has made of the graph.
element::Type choose_precision(Hardware hardware, const Graph& fused, const ModelCost& cost,
                               Settings& settings);

}  // namespace ferrule::cpu
