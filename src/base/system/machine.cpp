#include "base/system/machine.hpp"

#include <algorithm>
#include <set>

#include "base/error.hpp"

namespace ferrule {
namespace {

int64_t count_level3s(const Machine& machine) {
  std::set<int> caches;
  for (const Machine::Core& core : machine.cores) caches.insert(core.level3);
  return std::ssize(caches);
}

}  // namespace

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
