#pragma once

#include "devices/hetero/placement.hpp"

// A placement in terms of the model's own nodes.
namespace ferrule::hetero {

/// Lines that say which nodes each part has, and why.
std::vector<std::string> describe_parts(const Dataflow& flow, const Placement& placement,
                                        std::span<const Member> members);

/// Adds the nodes that left no work, having been folded or fused. Each goes with a node that reads
/// it, or else with one that it reads, or else to `fallback`.
NodeDevices with_idle_nodes(NodeDevices placed, std::span<const Operation> operations,
                            const std::string& fallback);

/// The first few of them, quoted and escaped, since they could hold anything.
std::string list_names(std::span<const std::string> names);

}  // namespace ferrule::hetero
