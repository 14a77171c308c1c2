#pragma once

#include <chrono>
#include <condition_variable>
#include <list>
#include <mutex>

#include "devices/batch/lane.hpp"
#include "runtime/streams.hpp"

namespace ferrule::batch {

/// Gathers calls whose inputs have the same shapes into groups, and runs each group as one batch
/// when it is full or has waited long enough. A group goes on filling until a lane is free for it.
///
/// Callers that wait are grouped apart from those that do not, and the first of each such group
/// runs it. So they need no thread of ours, which could be busy with the very callback that is
/// calling.
class Gatherer {
 public:
  using Duration = std::chrono::duration<double, std::milli>;

  /// At most `lanes` batches run at once, of at most `size` calls.
  Gatherer(Executable& batched, int64_t size, int64_t lanes, Duration timeout);

  std::unique_ptr<Runner> create_runner();
  /// It applies to the groups that are waiting too.
  void set_timeout(Duration timeout) { timeout_ = timeout; }

 private:
  class Passenger;
  class Errand;
  using Clock = std::chrono::steady_clock;

  struct Group {
    bool is_async;
    Clock::time_point opened = Clock::now();
    std::vector<Ticket*> tickets;
    bool is_done = false;
    std::condition_variable done;
  };
  using SharedGroup = std::shared_ptr<Group>;

  struct Room {
    explicit Room(const std::vector<CpuList>& /*cpus*/) {}

    std::mutex mutex;
    /// A group is full or has left, or a lane is free.
    std::condition_variable changed;
    std::list<SharedGroup> groups;  // the oldest first
    std::vector<std::unique_ptr<Lane>> idle_lanes;
    int64_t busy_lanes = 0;
  };

  void run(Ticket& ticket);
  void start(Ticket& ticket);
  /// These need the room's lock.
  SharedGroup join(Ticket& ticket);
  SharedGroup take_group(std::unique_lock<std::mutex>& lock, const Group* own);
  void serve(std::unique_lock<std::mutex>& lock, const Group& group);

  Executable& batched_;
  int64_t size_;
  int64_t lanes_;
  std::atomic<Duration> timeout_;
  PerProcess<Room> room_{{}};
  Streams threads_;
};

}  // namespace ferrule::batch
