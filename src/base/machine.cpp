#include "base/machine.hpp"

#include <hwloc.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <set>

#include "base/error.hpp"

namespace ferrule {
namespace {

int64_t size_of_cache(const hwloc_obj* cache) {
  return cache != nullptr ? static_cast<int64_t>(cache->attr->cache.size) : 0;
}

// hwloc also tells apart cores that differ only in their turbo frequency, so the name decides.
bool is_efficient(hwloc_topology_t topology, const hwloc_obj* cpu) {
  const int kind = hwloc_cpukinds_get_by_cpuset(topology, cpu->cpuset, 0);
  if (kind < 0) return false;
  unsigned count = 0;
  hwloc_info_s* infos = nullptr;
  hwloc_cpukinds_get_info(topology, kind, nullptr, nullptr, &count, &infos, 0);
  return std::ranges::any_of(std::span(infos, count), [](const hwloc_info_s& info) {
    return std::string_view(info.value) == "IntelAtom";
  });
}

int64_t count_level3s(const Machine& machine) {
  std::set<int> caches;
  for (const Machine::Core& core : machine.cores) caches.insert(core.level3);
  return std::ssize(caches);
}

}  // namespace

Machine Machine::detect() {
  if (std::getenv("HWLOC_SYNTHETIC") == nullptr && std::getenv("HWLOC_XMLFILE") == nullptr)
    return read();
  hwloc_topology_t topology = nullptr;
  require(hwloc_topology_init(&topology) == 0, "cannot read the machine's description");
  const std::unique_ptr<hwloc_topology, void (*)(hwloc_topology_t)> guard(topology,
                                                                          hwloc_topology_destroy);
  hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
  require(hwloc_topology_load(topology) == 0, "cannot read the machine's description");
  return of(topology);
}

Machine Machine::of(hwloc_topology* loaded) {
  Machine machine{.name = "CPU", .is_real = hwloc_topology_is_thissystem(loaded) != 0};
  const hwloc_obj* last_core = nullptr;
  for (hwloc_obj_t cpu = hwloc_get_obj_by_type(loaded, HWLOC_OBJ_PU, 0); cpu != nullptr;
       cpu = cpu->next_cousin) {
    const auto above = [&](hwloc_obj_type_t type) {
      return hwloc_get_ancestor_obj_by_type(loaded, type, cpu);
    };
    if (above(HWLOC_OBJ_CORE) == nullptr || above(HWLOC_OBJ_CORE) != last_core) {
      machine.cores.push_back({.numa_node = hwloc_bitmap_first(cpu->nodeset),
                               .is_efficient = is_efficient(loaded, cpu)});
    }
    last_core = above(HWLOC_OBJ_CORE);
    Core& core = machine.cores.back();
    core.cpus.push_back(static_cast<int>(cpu->os_index));
    if (!core.is_efficient)
      machine.level2_bytes =
          std::max(machine.level2_bytes, size_of_cache(above(HWLOC_OBJ_L2CACHE)));
    if (hwloc_obj_t cache = above(HWLOC_OBJ_L3CACHE))
      core.level3 = static_cast<int>(cache->logical_index);
    if (hwloc_obj_t package = above(HWLOC_OBJ_PACKAGE)) {
      core.package = static_cast<int>(package->logical_index);
      if (const char* model = hwloc_obj_get_info_by_name(package, "CPUModel")) machine.name = model;
    }
  }
  for (const hwloc_obj* cache = hwloc_get_obj_by_type(loaded, HWLOC_OBJ_L3CACHE, 0);
       cache != nullptr; cache = cache->next_cousin) {
    machine.level3_bytes += size_of_cache(cache);
  }
  return machine;
}

Machine Machine::within_limits() const {
  Machine usable = *this;
  if (!is_real) return usable;
  const CpuList allowed = allowed_cpus();
  for (Core& core : usable.cores) {
    erase_if(core.cpus, [&](int cpu) { return !std::ranges::binary_search(allowed, cpu); });
  }
  erase_if(usable.cores, [](const Core& core) { return core.cpus.empty(); });
  require(!usable.cores.empty(),
          "this thread may run on none of the CPUs that the Core found when it was made");
  usable.level3_bytes = level3_bytes * count_level3s(usable) / count_level3s(*this);
  usable.quota = read_cpu_quota();
  return usable;
}

int64_t Machine::cpu_count() const {
  int64_t count = 0;
  for (const Core& core : cores) count += std::ssize(core.cpus);
  return count;
}

}  // namespace ferrule
