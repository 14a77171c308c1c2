#include "base/machine.hpp"

#include <hwloc.h>

#include <algorithm>
#include <fstream>
#include <memory>

#include "base/error.hpp"

namespace ferrule {
namespace {

// Virtual machines do not always tell their caches. No CPU of the last decade has less than this.
constexpr int64_t kLeastLevel2 = 256 << 10;

int64_t size_of_cache(const hwloc_obj* cache) {
  return cache != nullptr ? static_cast<int64_t>(cache->attr->cache.size) : 0;
}

// hwloc ranks the kinds of core from the most frugal up. It also tells apart cores that differ only
// in their turbo frequency, so where the CPU names its kinds, the name decides.
bool is_efficient(hwloc_topology_t topology, const hwloc_obj* cpu) {
  const int kind = hwloc_cpukinds_get_by_cpuset(topology, cpu->cpuset, 0);
  if (kind < 0) return false;
#if defined(__x86_64__)
  unsigned count = 0;
  hwloc_info_s* infos = nullptr;
  hwloc_cpukinds_get_info(topology, kind, nullptr, nullptr, &count, &infos, 0);
  return std::ranges::any_of(std::span(infos, count), [](const hwloc_info_s& info) {
    return std::string_view(info.value) == "IntelAtom";
  });
#else
  return kind == 0 && hwloc_cpukinds_get_nr(topology, 0) > 1;
#endif
}

// hwloc 2.9 would learn the names by running on each CPU in turn, even outside the caller's mask.
void name_intel_atom_cores(hwloc_topology_t topology) {
  std::string list, key = "CoreType", name = "IntelAtom";
  if (!(std::ifstream("/sys/devices/cpu_atom/cpus") >> list)) return;
  hwloc_bitmap_t cpus = hwloc_bitmap_alloc();
  hwloc_bitmap_list_sscanf(cpus, list.c_str());
  hwloc_info_s info{key.data(), name.data()};
  hwloc_cpukinds_register(topology, cpus, -1, 1, &info, 0);
  hwloc_bitmap_free(cpus);
}

// "max" in v2 and -1 in v1 mean no quota.
std::optional<double> quota_of_group(const std::filesystem::path& group) {
  double time = 0, period = 0;
  if (!(std::ifstream(group / "cpu.max") >> time >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> time;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  return time > 0 && period > 0 ? std::optional(time / period) : std::nullopt;
}

}  // namespace

Machine Machine::detect() {
  hwloc_topology_t topology = nullptr;
  require(hwloc_topology_init(&topology) == 0, "cannot read the machine's topology");
  const std::unique_ptr<hwloc_topology, void (*)(hwloc_topology_t)> guard(topology,
                                                                          hwloc_topology_destroy);
  hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
  require(hwloc_topology_load(topology) == 0, "cannot read the machine's topology");
  if (hwloc_topology_is_thissystem(topology) != 0) name_intel_atom_cores(topology);
  return of(topology);
}

Machine Machine::of(hwloc_topology* loaded) {
  Machine machine{.name = "CPU",
                  .level2_bytes = kLeastLevel2,
                  .is_real = hwloc_topology_is_thissystem(loaded) != 0};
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
  usable.quota = read_cpu_quota();
  return usable;
}

int64_t Machine::cpu_count() const {
  int64_t count = 0;
  for (const Core& core : cores) count += std::ssize(core.cpus);
  return count;
}

std::optional<double> read_cpu_quota(const std::filesystem::path& root) {
  std::optional<double> tightest;
  std::ifstream groups(root / "proc/self/cgroup");
  // Each line is "number:controllers:path", with no controllers in v2.
  for (std::string number, controllers, path; std::getline(groups, number, ':') &&
                                              std::getline(groups, controllers, ':') &&
                                              std::getline(groups, path);) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos)
      continue;
    const std::filesystem::path mount = root / "sys/fs/cgroup" / (controllers.empty() ? "" : "cpu");
    // Every ancestor limits the group. In a container the mount itself is often the group.
    for (auto group = std::filesystem::path(path).relative_path();; group = group.parent_path()) {
      if (const auto quota = quota_of_group(mount / group))
        tightest = std::min(*quota, tightest.value_or(*quota));
      if (group.empty()) break;
    }
  }
  return tightest;
}

}  // namespace ferrule
