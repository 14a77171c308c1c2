#include "base/system/bulk_work.hpp"

#include <algorithm>

#include "base/system/checked_tasks.hpp"

namespace ferrule {

void share_bulk_work(size_t bytes, int64_t tasks, const std::function<void(int64_t task)>& body) {
  // At 20 GB/s a thread then works for twice as long as it takes to start and stop it.
  constexpr size_t least_for_a_thread = size_t{4} << 20;
  const CpuList cpus = allowed_cpus();
  ThreadPool pool(ThreadPool::Seats(
      std::max<size_t>(std::min(bytes / least_for_a_thread, cpus.size()), 1), cpus));
  Team team(pool);
  for_each_checked(team, tasks, body);
}

}  // namespace ferrule
