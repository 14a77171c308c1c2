#include "base/system/threading.hpp"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>

namespace ferrule {
namespace {

// Room for 8,192 CPUs, the most that Linux supports.
using Mask = std::array<cpu_set_t, 8>;

CpuList cpus_of(pid_t thread) {
  Mask mask{};
  sched_getaffinity(thread, sizeof mask, mask.data());
  CpuList cpus;
  const int count = CPU_COUNT_S(sizeof mask, mask.data());
  for (int cpu = 0; std::ssize(cpus) < count; ++cpu) {
    if (CPU_ISSET_S(cpu, sizeof mask, mask.data())) cpus.push_back(cpu);
  }
  return cpus;
}

}  // namespace

CpuList allowed_cpus() { return cpus_of(0); }

void adopt_this_thread(const char* name, const CpuList& cpus) {
  pthread_setname_np(pthread_self(), name);
  Mask mask{};
  for (const int cpu : cpus) CPU_SET_S(cpu, sizeof mask, mask.data());
  if (!cpus.empty()) sched_setaffinity(0, sizeof mask, mask.data());
}

std::vector<CpuList> within_process_mask(std::vector<CpuList> lists) {
  const CpuList allowed = cpus_of(getpid());
  for (CpuList& cpus : lists) {
    erase_if(cpus, [&](int cpu) { return !std::ranges::binary_search(allowed, cpu); });
    if (cpus.empty()) cpus = allowed;
  }
  return lists;
}

int forks_so_far() {
  static std::atomic<int> count;
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++count; });
  return count.load(std::memory_order_relaxed);
}

}  // namespace ferrule
