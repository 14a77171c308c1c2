#pragma once

#include "config/settings.hpp"

// What NUM_STREAMS means on any device.
namespace ferrule {

/// The streams that the user asks for, or 0 if that is left to the performance hint. AUTO and NUMA
/// settle the hint.
int64_t requested_streams(Settings& settings, int64_t numa_nodes);

/// Cuts `count` to the device's limit and to the number of requests, and returns what it settles.
int64_t settle_streams(Settings& settings, int64_t count, int64_t limit,
                       const std::string& reason_for_limit);

}  // namespace ferrule
