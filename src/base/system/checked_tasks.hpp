#pragma once

#include <exception>
#include <mutex>

#include "base/system/thread_pool.hpp"

namespace ferrule {

/// Calls `body(task)` for each task, where bad data may make it throw. The error of the earliest
/// such task reaches the caller, so it does not depend on timing.
void for_each_checked(Team& team, int64_t tasks, const auto& body) {
  std::mutex mutex;
  std::exception_ptr error;
  int64_t failed_task = tasks;
  team.for_each(tasks, [&](int64_t task, int /*thread*/) {
    try {
      body(task);
    } catch (...) {
      const std::scoped_lock lock(mutex);
      if (task > failed_task) return;
      failed_task = task;
      error = std::current_exception();
    }
  });
  if (error) std::rethrow_exception(error);
}

}  // namespace ferrule
