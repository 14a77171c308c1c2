#pragma once

#include "runtime/kv_cache.hpp"
#include "runtime/planner.hpp"

// Caches that grow in the host's memory: only their new entries are written.
namespace ferrule {

/// No two have the same input.
std::vector<KvCache> find_caches(const Graph& graph);

/// For the node that makes the cache's output. The result is laid out as `growing_view` says.
Operand plan_append(StepBuilder& steps, const NodeTask& node, const KvCache& cache);

}  // namespace ferrule
