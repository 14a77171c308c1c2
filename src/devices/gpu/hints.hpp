#pragma once

#include "config/settings.hpp"
#include "devices/gpu/driver.hpp"
#include "runtime/hint_heuristic.hpp"

// What the user's settings make of a model on a GPU. These touch no device; they settle what they
// decide, and say why.
namespace ferrule::gpu {

/// A stream is a queue. This also settles the optimal number of requests and batch size.
int64_t choose_queues(const Limits& limits, const ModelCost& cost, Settings& settings);

Forecast forecast(const Limits& limits, const ModelCost& cost);

/// halves.hpp says what f16 means, and whether it suits a model.
element::Type choose_precision(const Limits& limits, bool suits_f16, Settings& settings);

}  // namespace ferrule::gpu
