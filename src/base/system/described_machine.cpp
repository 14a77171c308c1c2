// A machine that is described to hwloc. Nothing else needs that library, so it is loaded on demand.
#include <hwloc.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "base/error.hpp"
#include "base/system/machine.hpp"
#include "base/system/shared_library.hpp"

namespace ferrule {
namespace {

struct Hwloc {
  SharedLibrary library{"libhwloc.so.15"};

  FERRULE_FIND(hwloc_bitmap_first);
  FERRULE_FIND(hwloc_cpukinds_get_by_cpuset);
  FERRULE_FIND(hwloc_cpukinds_get_info);
  FERRULE_FIND(hwloc_get_obj_by_depth);
  FERRULE_FIND(hwloc_get_type_depth);
  FERRULE_FIND(hwloc_topology_destroy);
  FERRULE_FIND(hwloc_topology_init);
  FERRULE_FIND(hwloc_topology_is_thissystem);
  FERRULE_FIND(hwloc_topology_load);
  FERRULE_FIND(hwloc_topology_set_flags);

  hwloc_obj_t first(hwloc_topology_t topology, hwloc_obj_type_t type) const {
    return hwloc_get_obj_by_depth(topology, hwloc_get_type_depth(topology, type), 0);
  }

  // hwloc also tells apart cores that differ only in their turbo frequency, so the name decides.
  bool is_efficient(hwloc_topology_t topology, const hwloc_obj* cpu) const {
    const int kind = hwloc_cpukinds_get_by_cpuset(topology, cpu->cpuset, 0);
    if (kind < 0) return false;
    unsigned count = 0;
    hwloc_info_s* infos = nullptr;
    hwloc_cpukinds_get_info(topology, kind, nullptr, nullptr, &count, &infos, 0);
    return std::ranges::any_of(std::span(infos, count), [](const hwloc_info_s& info) {
      return std::string_view(info.value) == "IntelAtom";
    });
  }
};

Hwloc load_hwloc() {
  try {
    return {};
  } catch (const Error& cause) {
    fail("a machine that HWLOC_SYNTHETIC or HWLOC_XMLFILE describes needs libhwloc15: {}",
         cause.what());
  }
}

int64_t size_of_cache(const hwloc_obj* cache) {
  return cache != nullptr ? static_cast<int64_t>(cache->attr->cache.size) : 0;
}

}  // namespace

Machine Machine::detect() {
  if (std::getenv("HWLOC_SYNTHETIC") == nullptr && std::getenv("HWLOC_XMLFILE") == nullptr)
    return read();
  const Hwloc api = load_hwloc();
  hwloc_topology_t topology = nullptr;
  require(api.hwloc_topology_init(&topology) == 0, "cannot read the machine's description");
  const std::unique_ptr<hwloc_topology, void (*)(hwloc_topology_t)> guard(
      topology, api.hwloc_topology_destroy);
  api.hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
  require(api.hwloc_topology_load(topology) == 0, "cannot read the machine's description");
  return of(topology);
}

Machine Machine::of(hwloc_topology* loaded) {
  const Hwloc api = load_hwloc();
  Machine machine{.name = "CPU", .is_real = api.hwloc_topology_is_thissystem(loaded) != 0};
  const hwloc_obj* last_core = nullptr;
  for (hwloc_obj_t cpu = api.first(loaded, HWLOC_OBJ_PU); cpu != nullptr; cpu = cpu->next_cousin) {
    const auto above = [&](hwloc_obj_type_t type) {
      return hwloc_get_ancestor_obj_by_type(loaded, type, cpu);
    };
    if (above(HWLOC_OBJ_CORE) == nullptr || above(HWLOC_OBJ_CORE) != last_core) {
      machine.cores.push_back({.numa_node = api.hwloc_bitmap_first(cpu->nodeset),
                               .is_efficient = api.is_efficient(loaded, cpu)});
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
  for (const hwloc_obj* cache = api.first(loaded, HWLOC_OBJ_L3CACHE); cache != nullptr;
       cache = cache->next_cousin) {
    machine.level3_bytes += size_of_cache(cache);
  }
  return machine;
}

}  // namespace ferrule
