#pragma once

#include "ferrule/core.hpp"
#include "trial.hpp"

// These expect a trial's graph to give what it gives on the CPU alone.
namespace ferrule::testing {

/// Under HETERO, with a random one of these devices for each node. Returns the number of parts.
int64_t check_cut(Trial& trial, const Values& outputs, const Core& core,
                  const std::vector<std::string>& devices);

/// In a batch with other requests, whose inputs are random.
void check_batched(Trial& trial, const Values& outputs, const Core& core);

}  // namespace ferrule::testing
