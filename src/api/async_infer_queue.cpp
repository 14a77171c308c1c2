#include "ferrule/async_infer_queue.hpp"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <utility>

#include "base/error.hpp"
#include "base/system/threading.hpp"

namespace ferrule {
namespace {

thread_local const void* calling_back = nullptr;  // the queue whose callback this thread is in

}  // namespace

struct AsyncInferQueue::State {
  struct Job {
    std::shared_ptr<State> queue;  // a callback may destroy the handle
    std::any userdata;
    std::shared_ptr<const Callback> callback;
  };

  // Waits until `count` requests are idle, and returns with the lock held.
  std::unique_lock<std::mutex> wait_for_idle(size_t count) {
    const auto is_enough = [&] { return idle_count.load(std::memory_order_relaxed) >= count; };
    require(calling_back != this || is_enough(), "a callback cannot wait for its own queue");
    spin_until(is_enough, kWakeUpTime);
    std::unique_lock lock(mutex);
    became_idle.wait(lock, is_enough);
    if (error) std::rethrow_exception(std::exchange(error, nullptr));
    return lock;
  }

  void finish(size_t index, std::exception_ptr failure) {
    std::unique_lock lock(mutex);
    Job job = std::exchange(jobs[index], {});
    lock.unlock();
    if (!job.queue) return;  // the request was started by its own handle
    calling_back = this;
    try {
      if (!failure && job.callback) (*job.callback)(requests[index], job.userdata);
    } catch (...) {
      failure = std::current_exception();
    }
    job = {};
    calling_back = nullptr;
    make_idle(index, std::move(failure));
  }

  void make_idle(size_t index, std::exception_ptr failure) {
    const std::lock_guard lock(mutex);
    if (!error) error.swap(failure);
    idle.push_back(index);
    ++idle_count;
    became_idle.notify_all();
  }

  size_t input_count = 0;
  std::mutex mutex;
  std::condition_variable became_idle;
  std::deque<size_t> idle;
  std::atomic<size_t> idle_count;  // to spin on
  std::atomic<uint64_t> jobs_started;
  std::shared_ptr<const Callback> callback;
  std::exception_ptr error;
  std::vector<Job> jobs;
  std::vector<InferRequest> requests;
};

AsyncInferQueue::AsyncInferQueue(const CompiledModel& model, size_t jobs)
    : state_(std::make_shared<State>()) {
  State& state = *state_;
  state.input_count = model.inputs().size();
  state.jobs.resize(jobs > 0 ? jobs : model.get_property(optimal_number_of_infer_requests));
  for (size_t index = 0; index < state.jobs.size(); ++index) {
    state.requests.push_back(model.create_infer_request());
    state.make_idle(index, nullptr);
    state.requests.back().set_callback(
        [queue = std::weak_ptr(state_), index](std::exception_ptr error) {
          if (const auto alive = queue.lock()) alive->finish(index, std::move(error));
        });
  }
}

AsyncInferQueue::~AsyncInferQueue() {
  // A callback may start a job on a request that has been waited for already.
  for (uint64_t seen = 0; seen != state_->jobs_started;) {
    seen = state_->jobs_started;
    for (InferRequest& request : state_->requests) {
      try {
        request.wait();
      } catch (...) {  // NOLINT(bugprone-empty-catch): nobody is left to tell
      }
    }
  }
}

void AsyncInferQueue::set_callback(Callback callback) {
  auto shared = callback ? std::make_shared<const Callback>(std::move(callback)) : nullptr;
  const std::lock_guard lock(state_->mutex);
  state_->callback.swap(shared);
}

void AsyncInferQueue::start_async(const std::vector<Tensor>& inputs, std::any userdata) {
  State& state = *state_;
  require(inputs.empty() || inputs.size() == state.input_count,
          "the model has {} inputs, but {} were given", state.input_count, inputs.size());
  auto lock = state.wait_for_idle(1);
  const size_t index = state.idle.front();
  state.idle.pop_front();
  --state.idle_count;
  ++state.jobs_started;
  state.jobs[index] = {state_, std::move(userdata), state.callback};
  lock.unlock();
  try {
    for (size_t i = 0; i < inputs.size(); ++i) state.requests[index].set_input_tensor(i, inputs[i]);
    state.requests[index].start_async();
  } catch (...) {
    lock.lock();
    const State::Job unstarted = std::exchange(state.jobs[index], {});
    lock.unlock();
    state.make_idle(index, nullptr);
    throw;
  }
}

size_t AsyncInferQueue::get_idle_request_id() {
  const auto lock = state_->wait_for_idle(1);
  return state_->idle.front();
}

bool AsyncInferQueue::is_ready() const { return state_->idle_count > 0; }
void AsyncInferQueue::wait_all() { state_->wait_for_idle(size()); }
size_t AsyncInferQueue::size() const { return state_->requests.size(); }

InferRequest& AsyncInferQueue::operator[](size_t index) {
  require(index < size(), "the queue has no request {}; it has {}", index, size());
  return state_->requests[index];
}

}  // namespace ferrule
