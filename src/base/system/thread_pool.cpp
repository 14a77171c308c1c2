#include "base/system/thread_pool.hpp"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <exception>
#include <memory>
#include <optional>
#include <thread>
#include <utility>

#include "base/arithmetic.hpp"
#include "base/system/memory.hpp"

namespace ferrule {
namespace {

// Longer than the gaps between steps, and between back-to-back calls.
constexpr std::chrono::microseconds kSpinTime{1000};

void futex(std::atomic<uint32_t>& word, int operation, uint32_t value) {
  syscall(SYS_futex, &word, operation, value, nullptr);
}

/// The tasks that a thread has yet to do.
class alignas(kCacheLine) Share {
 public:
  void assign(Interval tasks) {
    tasks_.store({uint32_t(tasks.begin), uint32_t(tasks.end)}, std::memory_order_release);
  }

  std::optional<int64_t> take(bool from_front) {
    Tasks now = tasks_.load(std::memory_order_relaxed);
    while (now.begin < now.end) {
      const Tasks rest = from_front ? Tasks{now.begin + 1, now.end} : Tasks{now.begin, now.end - 1};
      if (tasks_.compare_exchange_weak(now, rest, std::memory_order_acquire)) {
        return from_front ? now.begin : rest.end;
      }
    }
    return std::nullopt;
  }

 private:
  struct alignas(8) Tasks {
    uint32_t begin;
    uint32_t end;
  };
  std::atomic<Tasks> tasks_{};
};

}  // namespace

/// The threads of one process. A loop ends when its tasks are done, not when every thread has seen
/// it, so a thread that is asleep or has lost its CPU holds nobody up.
class ThreadPool::Crew {
 public:
  explicit Crew(Seats seats) : seats_(std::move(seats)), members_(seats_.size()) {}

  ~Crew() {
    stopping_ = true;
    ++round_;
    for (Member& member : members_) {
      wake(member);
      if (member.thread.joinable()) member.thread.join();
    }
  }

  std::timed_mutex& mutex() { return mutex_; }

  void run(int64_t tasks, const void* context, Team::TaskFunction function) {
    const int own_seat = seat_of_caller();
    for (int seat = 0; seat < size(); ++seat) {
      std::thread& thread = members_[seat].thread;
      if (seat != own_seat && !thread.joinable()) thread = std::thread(&Crew::serve, this, seat);
    }
    context_ = context;
    function_ = function;
    callers_seat_.store(own_seat, std::memory_order_relaxed);
    unfinished_.store(tasks, std::memory_order_relaxed);
    for (int seat = 0; seat < size(); ++seat) {
      members_[seat].share.assign(even_part(tasks, size(), seat));
    }
    ++round_;
    for (int seat = 0; seat < size(); ++seat) {
      if (seat != own_seat) wake(members_[seat]);
    }
    work(own_seat, 0);
    const auto is_finished = [&] { return unfinished_.load(std::memory_order_acquire) == 0; };
    while (!spin_until(is_finished, kSpinTime)) attempt(throw_if_interrupted);
    if (!has_failed_.load(std::memory_order_relaxed)) return;
    has_failed_ = false;
    std::rethrow_exception(std::exchange(failure_, nullptr));
  }

 private:
  struct Member {
    Share share;
    std::atomic<uint32_t> is_asleep;
    std::thread thread;
  };

  int size() const { return static_cast<int>(members_.size()); }

  // The caller is not pinned, so the thread that is pinned to its CPU stands aside.
  int seat_of_caller() const {
    const int cpu = sched_getcpu();
    const auto has_cpu = [&](const auto& cpus) { return std::ranges::count(cpus, cpu) > 0; };
    return static_cast<int>(std::ranges::find_if(seats_, has_cpu) - seats_.begin()) % size();
  }

  static void wake(Member& member) {
    if (member.is_asleep == 0) return;
    member.is_asleep = 0;
    futex(member.is_asleep, FUTEX_WAKE_PRIVATE, 1);
  }

  /// Does nothing once the loop has failed.
  void attempt(const auto& action) {
    try {
      if (!has_failed_.load(std::memory_order_relaxed)) action();
    } catch (...) {
      if (!has_failed_.exchange(true)) failure_ = std::current_exception();
    }
  }

  void work(int seat, int thread) {
    int64_t done = 0;
    for (int distance = 0; distance < size(); ++distance) {
      Share& share = members_[(seat + distance) % size()].share;
      // A late thread may come upon the next loop here, so it reads the loop's description only
      // while it holds one of its tasks.
      while (const auto task = share.take(distance == 0)) {
        attempt([&] {
          if (thread == 0 && done > 0) throw_if_interrupted();
          function_(context_, *task, thread);
        });
        ++done;
      }
    }
    if (done > 0) unfinished_.fetch_sub(done, std::memory_order_release);
  }

  void serve(int seat) {
    adopt_this_thread("ferrule-worker", seats_[seat]);
    const StopScope with_the_loop(has_failed_);
    std::atomic<uint32_t>& is_asleep = members_[seat].is_asleep;
    for (uint64_t seen = round_; !stopping_; seen = round_) {
      const auto has_news = [&] { return round_.load(std::memory_order_acquire) != seen; };
      if (callers_seat_.load(std::memory_order_relaxed) != seat) {
        work(seat, seat + 1);
        if (spin_until(has_news, kSpinTime)) continue;
      }
      is_asleep = 1;
      if (round_ == seen) futex(is_asleep, FUTEX_WAIT_PRIVATE, 1);
      is_asleep = 0;
    }
  }

  const Seats seats_;
  std::vector<Member> members_;
  std::timed_mutex mutex_;

  alignas(kCacheLine) std::atomic<uint64_t> round_;
  std::atomic<int> callers_seat_;
  std::atomic<bool> stopping_;
  std::atomic<bool> has_failed_;
  std::exception_ptr failure_;
  const void* context_ = nullptr;
  Team::TaskFunction function_ = nullptr;
  alignas(kCacheLine) std::atomic<int64_t> unfinished_;
};

ThreadPool::ThreadPool(Seats seats) : crew_(std::move(seats)) {}

ThreadPool::~ThreadPool() = default;

void Team::share(int64_t tasks, const void* context, TaskFunction function) {
  ThreadPool::Crew& crew = pool_.crew_.get();
  if (!hold_) hold_ = std::unique_lock(crew.mutex(), std::try_to_lock);
  while (!hold_ && !hold_.try_lock_for(kLookInterval)) throw_if_interrupted();
  crew.run(tasks, context, function);
}

}  // namespace ferrule
