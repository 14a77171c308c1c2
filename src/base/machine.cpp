#include "base/machine.hpp"

#include <hwloc.h>

#include <memory>

#include "base/error.hpp"

namespace ferrule {
namespace {

// Virtual machines do not always tell their caches. No CPU of the last decade has less than this.
constexpr int64_t kLeastLevel1 = 32 << 10;
constexpr int64_t kLeastLevel2 = 256 << 10;

int64_t cache_bytes(hwloc_topology_t topology, hwloc_obj_type_t level, int64_t least) {
  const hwloc_obj* cache = hwloc_get_obj_by_type(topology, level, 0);
  return std::max(cache != nullptr ? static_cast<int64_t>(cache->attr->cache.size) : 0, least);
}

}  // namespace

Machine Machine::detect() {
  hwloc_topology_t topology = nullptr;
  require(hwloc_topology_init(&topology) == 0, "cannot read the machine's topology");
  const std::unique_ptr<hwloc_topology, void (*)(hwloc_topology_t)> guard(topology,
                                                                          hwloc_topology_destroy);
  hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_IS_THISSYSTEM |
                                         HWLOC_TOPOLOGY_FLAG_RESTRICT_TO_CPUBINDING |
                                         HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
  require(hwloc_topology_load(topology) == 0, "cannot read the machine's topology");

  Machine machine{.name = "CPU",
                  .level1_bytes = cache_bytes(topology, HWLOC_OBJ_L1CACHE, kLeastLevel1),
                  .level2_bytes = cache_bytes(topology, HWLOC_OBJ_L2CACHE, kLeastLevel2)};
  if (hwloc_obj_t package = hwloc_get_obj_by_type(topology, HWLOC_OBJ_PACKAGE, 0)) {
    if (const char* model = hwloc_obj_get_info_by_name(package, "CPUModel")) machine.name = model;
  }
  const hwloc_obj* last_core = nullptr;
  for (hwloc_obj_t cpu = hwloc_get_obj_by_type(topology, HWLOC_OBJ_PU, 0); cpu != nullptr;
       cpu = cpu->next_cousin) {
    const hwloc_obj* core = hwloc_get_ancestor_obj_by_type(topology, HWLOC_OBJ_CORE, cpu);
    if (core == nullptr || core != last_core) machine.cores.emplace_back();
    machine.cores.back().cpus.push_back(static_cast<int>(cpu->os_index));
    last_core = core;
  }
  return machine;
}

}  // namespace ferrule
