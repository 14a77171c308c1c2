#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <thread>
#include <vector>

// What every kind of worker thread needs from the operating system.
namespace ferrule {

/// The operating system's numbers for hardware threads, ascending.
using CpuList = std::vector<int>;

/// Those that the calling thread may run on.
CpuList allowed_cpus();
/// Names the calling thread and confines it to `cpus`, unless there are none.
void adopt_this_thread(const char* name, const CpuList& cpus);
/// For the child of a fork, which often narrows its mask: each list without the CPUs that the
/// process has lost, or the process's own if none is left.
std::vector<CpuList> within_process_mask(std::vector<CpuList> lists);

/// Spins until `is_done()` or the time is up, giving the CPU to other threads that want it.
bool spin_until(const auto& is_done, std::chrono::microseconds patience) {
  constexpr int spins_between_yields = 64;  // a microsecond or two
  std::chrono::steady_clock::time_point deadline;
  for (bool is_first = true;; is_first = false) {
    for (int spin = 0; spin < spins_between_yields; ++spin) {
      if (is_done()) return true;
#if defined(__x86_64__)
      __builtin_ia32_pause();
#elif defined(__aarch64__)
      asm volatile("isb");  // most cores take `yield` for nothing
#endif
    }
    const auto now = std::chrono::steady_clock::now();
    if (is_first) deadline = now + patience;
    if (now >= deadline) return false;
    std::this_thread::yield();
  }
}

/// What it costs to put a thread to sleep and wake it, and so how long it is worth spinning.
inline constexpr std::chrono::microseconds kWakeUpTime{50};

/// How many times this process's ancestors have forked since Ferrule was loaded.
int forks_so_far();

/// A `T` that has threads on these CPUs. The child of a fork gets a new one, and leaves its
/// parent's alone: the threads do not exist there, and a lock may be held.
template <class T>
class PerProcess {
 public:
  explicit PerProcess(std::vector<CpuList> cpus)
      : cpus_(std::move(cpus)), instance_(new Instance{T(cpus_)}) {}
  PerProcess(const PerProcess&) = delete;
  PerProcess& operator=(const PerProcess&) = delete;
  ~PerProcess() {
    if (instance_.load()->forks == forks_so_far()) delete instance_.load();
  }

  const std::vector<CpuList>& cpus() const { return cpus_; }

  T& get() const {
    Instance* current = instance_.load(std::memory_order_acquire);
    if (current->forks == forks_so_far()) return current->value;
    std::unique_ptr<Instance> fresh(new Instance{T(within_process_mask(cpus_))});
    return (instance_.compare_exchange_strong(current, fresh.get()) ? fresh.release() : current)
        ->value;
  }

 private:
  struct Instance {
    T value;
    int forks = forks_so_far();
  };

  std::vector<CpuList> cpus_;
  mutable std::atomic<Instance*> instance_;
};

}  // namespace ferrule
