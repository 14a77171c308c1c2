#pragma once

#include <cstdint>
#include <mutex>
#include <vector>

#include "base/checkpoints.hpp"
#include "base/system/threading.hpp"

namespace ferrule {

/// Threads that share the steps of one inference at a time. They start when first needed, spin
/// briefly between steps and then sleep, and are started anew in the child of a `fork`.
class ThreadPool {
 public:
  /// For each thread, the CPUs that it may run on.
  using Seats = std::vector<CpuList>;

  explicit ThreadPool(Seats seats);
  ~ThreadPool();

  const Seats& seats() const { return crew_.cpus(); }
  int size() const { return static_cast<int>(seats().size()); }

 private:
  friend class Team;
  class Crew;
  PerProcess<Crew> crew_;
};

/// The calling thread together with a pool. The caller takes the place of one of the pool's
/// threads. It holds the pool only from its first shared loop on, so small models never wait.
class Team {
 public:
  explicit Team(ThreadPool& pool) : pool_(pool) {}

  int size() const { return pool_.size(); }

  /// Calls `body(task, thread)` for each task. `thread` is 0 for the caller, and from 1 to `size()`
  /// for the pool's threads. If a task throws or the caller is interrupted, the tasks that have not
  /// begun are left out, those that have are interrupted, and this throws.
  ///
  /// Each thread starts on a contiguous share of the tasks, the same in every loop, so that it
  /// finds its own results in its cache; then it takes from the ends of the others' shares.
  template <class Body>
  void for_each(int64_t tasks, const Body& body) {
    if (tasks <= 1 || size() == 1) {
      for (int64_t task = 0; task < tasks; ++task) {
        if (task > 0) throw_if_interrupted();
        body(task, 0);
      }
      return;
    }
    share(tasks, &body, [](const void* context, int64_t task, int thread) {
      (*static_cast<const Body*>(context))(task, thread);
    });
  }

  using TaskFunction = void (*)(const void* context, int64_t task, int thread);

 private:
  void share(int64_t tasks, const void* context, TaskFunction function);

  ThreadPool& pool_;
  std::unique_lock<std::timed_mutex> hold_;
};

}  // namespace ferrule
