#include "runtime/streams.hpp"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <utility>

#include "base/checkpoints.hpp"

namespace ferrule {

/// Who has each stream, and who waits for one. When both callers and jobs wait, they take turns.
class Streams::Scheduler {
 public:
  explicit Scheduler(size_t count) : streams_(count) {}

  int acquire() {
    std::unique_lock lock(mutex_);
    for (int index = 0; index < std::ssize(streams_); ++index) {
      if (!streams_[index].is_busy && !is_wanted_for_a_job(streams_[index])) {
        streams_[index].is_busy = true;
        return index;
      }
    }
    std::atomic<int> granted = -1;
    callers_.push_back(&granted);
    const auto is_granted = [&] { return granted >= 0; };
    lock.unlock();
    if (spin_until(is_granted, kWakeUpTime)) return granted;
    lock.lock();
    if (wait_unless_interrupted(stream_granted_, lock, is_granted)) return granted;
    erase(callers_, &granted);
    throw Interrupted();
  }

  void release(int index) {
    const std::lock_guard lock(mutex_);
    pass_on(index);
  }

  void submit(Job& job) {
    const std::lock_guard lock(mutex_);
    jobs_.push_back(&job);
    queued_.store(jobs_.size(), std::memory_order_relaxed);
    wake_a_sleeper();
  }

  void stop() {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
    for (Stream& stream : streams_) wake(stream);
  }

  /// The life of a stream's thread.
  void serve(int index) {
    Stream& stream = streams_[index];
    std::unique_lock lock(mutex_);
    for (bool has_spun = false; !is_stopping_;) {
      if (!jobs_.empty() && !stream.is_busy) {
        run_next_job(index, lock);
        has_spun = false;
      } else if (!std::exchange(has_spun, true)) {
        stream.activity = Activity::spinning;
        lock.unlock();
        spin_until([&] { return queued_.load(std::memory_order_relaxed) > 0; }, kWakeUpTime);
        lock.lock();
      } else {
        stream.activity = Activity::asleep;
        stream.woken.wait(lock, [&] { return stream.activity != Activity::asleep; });
      }
    }
  }

 private:
  enum class Activity : uint8_t { spinning, asleep, working };
  struct Stream {
    bool is_busy = false;
    Activity activity = Activity::spinning;  // of its thread
    std::condition_variable woken;

    bool is_free(Activity while_doing) const { return !is_busy && activity == while_doing; }
  };

  // A thread that is in a callback cannot take a job, and may itself be the caller.
  bool is_wanted_for_a_job(const Stream& stream) const {
    return !jobs_.empty() && stream.activity != Activity::working;
  }

  static void wake(Stream& stream) {
    if (stream.activity != Activity::asleep) return;
    stream.activity = Activity::spinning;
    stream.woken.notify_one();
  }

  void wake_a_sleeper() {
    // Those that are spinning will take the first jobs unasked.
    if (jobs_.size() <= std::ranges::count_if(streams_, [](const Stream& s) {
          return s.is_free(Activity::spinning);
        }))
      return;
    const auto sleeper =
        std::ranges::find_if(streams_, [](const Stream& s) { return s.is_free(Activity::asleep); });
    if (sleeper != streams_.end()) wake(*sleeper);
  }

  void pass_on(int index) {
    Stream& stream = streams_[index];
    const bool is_wanted = is_wanted_for_a_job(stream);
    if (is_wanted || callers_.empty()) {
      stream.is_busy = false;
      if (is_wanted) wake(stream);
    } else {
      *callers_.front() = index;
      callers_.pop_front();
      stream_granted_.notify_all();
    }
  }

  void run_next_job(int index, std::unique_lock<std::mutex>& lock) {
    Job& job = *jobs_.front();
    jobs_.pop_front();
    queued_.store(jobs_.size(), std::memory_order_relaxed);
    streams_[index].is_busy = true;
    streams_[index].activity = Activity::working;
    if (!jobs_.empty()) wake_a_sleeper();
    lock.unlock();
    job.run(index);
    release(index);
    job.finish();
    lock.lock();
  }

  std::mutex mutex_;
  std::vector<Stream> streams_;
  std::deque<Job*> jobs_;
  std::atomic<size_t> queued_;  // the size of `jobs_`, to spin on
  std::deque<std::atomic<int>*> callers_;
  std::condition_variable stream_granted_;
  bool is_stopping_ = false;
};

/// Each thread shares the scheduler, so that a callback can destroy the model that called it.
class Streams::Threads {
 public:
  explicit Threads(std::vector<CpuList> cpus)
      : scheduler(std::make_shared<Scheduler>(cpus.size())), cpus_(std::move(cpus)) {}

  ~Threads() {
    scheduler->stop();
    for (std::thread& thread : threads_)
      thread.get_id() == std::this_thread::get_id() ? thread.detach() : thread.join();
  }

  void start() {
    std::call_once(started_, [&] {
      for (auto index = static_cast<int>(threads_.size()); index < std::ssize(cpus_); ++index) {
        threads_.emplace_back([own = scheduler, index, cpus = cpus_[index]] {
          adopt_this_thread("ferrule-stream", cpus);
          own->serve(index);
        });
      }
    });
  }

  const std::shared_ptr<Scheduler> scheduler;

 private:
  std::vector<CpuList> cpus_;
  std::once_flag started_;
  std::vector<std::thread> threads_;
};

Streams::Lease::Lease(const Streams& streams)
    : streams_(streams), stream_(streams.threads_.get().scheduler->acquire()) {}

Streams::Lease::~Lease() { streams_.threads_.get().scheduler->release(stream_); }

Streams::Streams(std::vector<CpuList> cpus) : threads_(std::move(cpus)) {}

Streams::~Streams() = default;

void Streams::submit(Job& job) const {
  Threads& threads = threads_.get();
  threads.start();
  threads.scheduler->submit(job);
}

}  // namespace ferrule
