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

/// f16 means the constant weights of products and convolutions. All else stays in f32.
element::Type choose_precision(const Limits& limits, const ModelCost& cost, Settings& settings);

}  // namespace ferrule::gpu
