#pragma once

#include "base/system/machine.hpp"
#include "base/system/thread_pool.hpp"
#include "config/settings.hpp"
#include "runtime/hint_heuristic.hpp"

namespace ferrule::cpu {

/// Decides the streams, and where each of their threads may run, and settles the properties that
/// say so. `lanes` is the width of the instruction set. It depends on nothing but its arguments.
std::vector<ThreadPool::Seats> place_streams(const Machine& machine, const ModelCost& cost,
                                             int64_t lanes, Settings& settings);

/// With as many cores as the settings and the quota allow.
Forecast forecast(const Machine& machine, const ModelCost& cost, int64_t lanes,
                  const Settings& settings);

}  // namespace ferrule::cpu
