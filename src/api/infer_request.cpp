#include "ferrule/infer_request.hpp"

#include <condition_variable>
#include <mutex>
#include <utility>

#include "api/compiled_model_state.hpp"
#include "api/request_tensors.hpp"
#include "api/stateful_runner.hpp"
#include "base/checkpoints.hpp"
#include "base/system/threading.hpp"

namespace ferrule {
namespace {

/// Marks where the user's code runs on behalf of a compiled model, with a stream or its thread
/// held.
class Serving {
 public:
  explicit Serving(const void* model) : outer_(std::exchange(innermost, model)) {}
  Serving(const Serving&) = delete;
  Serving& operator=(const Serving&) = delete;
  ~Serving() { innermost = outer_; }

  static bool is_within(const void* model) { return innermost == model; }

 private:
  static inline thread_local const void* innermost = nullptr;
  const void* outer_;
};

}  // namespace

struct InferRequest::State final : Runner::Listener {
  using Callback = std::function<void(std::exception_ptr)>;

  explicit State(std::shared_ptr<const CompiledModel::State> compiled_model)
      : compiled(std::move(compiled_model)),
        runner(compiled->executable->create_runner()),
        tensors(compiled->inputs(), compiled->outputs(), runner->caches(),
                runner->device_memory()) {}

  void begin() {
    require(!is_running.exchange(true, std::memory_order_acquire), "the request is busy");
    is_cancelled.store(false, std::memory_order_relaxed);
    try {
      tensors.check_inputs();
      call.inputs = tensors.lend_inputs();
      call.growing = tensors.growing();
    } catch (...) {
      end();
      throw;
    }
    profile.clear();
  }

  /// Returns the error that the user is to see.
  std::exception_ptr complete(const std::exception_ptr& outcome) noexcept {
    if (compiled->cache_entry) {
      const StopScope whole(kUnstoppable);  // it is tried only once
      compiled->update_cache();
    }
    try {
      tensors.take_back(outcome);
      return nullptr;
    } catch (...) {
      return std::current_exception();
    }
  }

  void end() { is_running.store(false, std::memory_order_release); }

  void on_finished(std::exception_ptr outcome) noexcept override {
    const Serving serving(compiled.get());
    std::exception_ptr failure = complete(std::exchange(outcome, nullptr));
    std::shared_ptr<const Callback> to_call = callback;  // it may replace itself
    const auto report = [&] {
      const std::lock_guard lock(mutex);
      error.swap(failure);
    };
    const std::exception_ptr inference_error = failure;
    if (failure) report();
    end();
    try {
      if (to_call) (*to_call)(inference_error);
    } catch (...) {
      failure = std::current_exception();
      report();
    }
    to_call.reset();

    std::unique_lock lock(mutex);
    if (--unfinished > 0) return;
    finished.notify_all();
    const bool is_last_owner = is_abandoned;
    lock.unlock();
    if (is_last_owner) delete this;
  }

  // What was in flight at a fork goes on only in the parent.
  bool is_stranded() const { return unfinished > 0 && forks_at_start != forks_so_far(); }

  bool wait_until(std::optional<std::chrono::steady_clock::time_point> deadline) {
    require(!is_stranded(), "the request was started before a fork, and runs only in the parent");
    const auto is_done = [&] { return unfinished.load(std::memory_order_relaxed) == 0; };
    if (!deadline) spin_until(is_done, kWakeUpTime);
    std::unique_lock lock(mutex);
    if (deadline) return finished.wait_until(lock, *deadline, is_done);
    finished.wait(lock, is_done);
    return true;
  }

  bool wait_and_report(std::optional<std::chrono::steady_clock::time_point> deadline) {
    // A stream's thread could be waiting for itself. So there, what has stopped is done.
    if (Serving::is_within(compiled.get()) && !deadline) {
      require(!is_running, "a callback cannot wait for a running request of the same model");
    } else if (!wait_until(deadline)) {
      return false;
    }
    std::unique_lock lock(mutex);
    const std::exception_ptr failure = std::exchange(error, nullptr);
    lock.unlock();
    if (failure) std::rethrow_exception(failure);
    return true;
  }

  // When the last handle goes, the caller may free the buffers that the request has borrowed.
  static void release(State* state) {
    if (state->is_stranded()) return;
    if (Serving::is_within(state->compiled.get())) {
      const std::lock_guard lock(state->mutex);
      state->is_abandoned = state->unfinished > 0;
      if (state->is_abandoned) return;
    } else {
      state->wait_until(std::nullopt);
    }
    delete state;
  }

  /// Null if the model has no variables.
  StatefulRunner* variables() const { return dynamic_cast<StatefulRunner*>(runner.get()); }

  std::shared_ptr<const CompiledModel::State> compiled;
  std::unique_ptr<Runner> runner;
  RequestTensors tensors;
  std::vector<ProfilingInfo> profile;
  std::shared_ptr<const Callback> callback;
  std::atomic<bool> is_running;
  std::atomic<bool> is_cancelled;
  const OutputAllocator allocate_output = [this](size_t index, element::Type type,
                                                 const Shape& shape) {
    const Serving serving(compiled.get());
    return tensors.place_output(index, type, shape);
  };
  Call call{0,
            {},
            allocate_output,
            is_cancelled,
            profile,
            [this](size_t index, const Tensor& result) {
              const Serving serving(compiled.get());
              tensors.take_output(index, result);
            },
            {},
            [this](const KvCache& cache, int64_t length, bool keeps_past) {
              const Serving serving(compiled.get());
              return tensors.grow_output(cache, length, keeps_past);
            }};

  std::mutex mutex;
  std::condition_variable finished;
  /// Asynchronous inferences, until their callbacks return. A callback may start the next one.
  std::atomic<int> unfinished;
  std::atomic<int> forks_at_start;
  std::exception_ptr error;  // for `wait`
  bool is_abandoned = false;
};

InferRequest CompiledModel::create_infer_request() const {
  state();
  return InferRequest({new InferRequest::State(state_), InferRequest::State::release});
}

InferRequest::State& InferRequest::state() const {
  require(state_ != nullptr, "the request is an empty handle");
  return *state_;
}

InferRequest::State& InferRequest::idle() const {
  require(!state().is_running.load(std::memory_order_acquire), "the request is busy");
  return *state_;
}

void InferRequest::set_input_tensor(size_t index, const Tensor& tensor) {
  idle().tensors.set_input(index, tensor);
}
void InferRequest::set_output_tensor(size_t index, const Tensor& tensor) {
  idle().tensors.set_output(index, tensor);
}
void InferRequest::set_input_tensor(const Tensor& tensor) {
  set_input_tensor(state().tensors.inputs.only(), tensor);
}
void InferRequest::set_output_tensor(const Tensor& tensor) {
  set_output_tensor(state().tensors.outputs.only(), tensor);
}

void InferRequest::set_tensor(std::string_view name, const Tensor& tensor) {
  const RequestTensors& tensors = state().tensors;
  const auto output = tensors.outputs.find(name);
  if (output && !tensors.inputs.find(name)) return set_output_tensor(*output, tensor);
  set_input_tensor(tensors.inputs.index_of(name), tensor);
}

void InferRequest::set_tensor(const Port& port, const Tensor& tensor) {
  set_tensor(port.get_any_name(), tensor);
}
void InferRequest::set_output_allocator(OutputAllocator allocator) {
  idle().tensors.set_allocator(std::move(allocator));
}

Tensor InferRequest::get_input_tensor(size_t index) { return idle().tensors.input(index); }
Tensor InferRequest::get_output_tensor(size_t index) { return idle().tensors.output(index); }
Tensor InferRequest::get_input_tensor() { return get_input_tensor(state().tensors.inputs.only()); }
Tensor InferRequest::get_output_tensor() {
  return get_output_tensor(state().tensors.outputs.only());
}

Tensor InferRequest::get_tensor(std::string_view name) {
  if (const auto input = state().tensors.inputs.find(name)) return get_input_tensor(*input);
  return get_output_tensor(state().tensors.outputs.index_of(name));
}

Tensor InferRequest::get_tensor(const Port& port) { return get_tensor(port.get_any_name()); }

void InferRequest::infer() {
  State& state = this->state();
  state.begin();
  std::exception_ptr outcome;
  try {
    state.runner->run(state.call);
  } catch (...) {
    outcome = std::current_exception();
  }
  const std::exception_ptr failure = state.complete(outcome);
  state.end();
  if (failure) std::rethrow_exception(failure);
}

void InferRequest::start_async() {
  State& state = this->state();
  state.begin();
  std::exception_ptr unclaimed;  // an earlier inference's, which `wait` is no longer about
  {
    const std::lock_guard lock(state.mutex);
    if (state.unfinished == 0) unclaimed.swap(state.error);
    state.forks_at_start = forks_so_far();
    ++state.unfinished;
  }
  try {
    state.runner->start(state.call, state);
  } catch (...) {  // no thread could be started
    state.complete(std::current_exception());
    --state.unfinished;
    state.end();
    throw;
  }
}

void InferRequest::wait() { state().wait_and_report(std::nullopt); }

bool InferRequest::wait_for(std::chrono::nanoseconds timeout) {
  constexpr std::chrono::nanoseconds longest =
      std::chrono::years(100);  // more would overflow the clock
  return state().wait_and_report(std::chrono::steady_clock::now() + std::min(timeout, longest));
}

void InferRequest::set_callback(std::function<void(std::exception_ptr)> callback) {
  idle().callback =
      callback ? std::make_shared<const State::Callback>(std::move(callback)) : nullptr;
}

void InferRequest::cancel() { state().is_cancelled.store(true, std::memory_order_relaxed); }

std::vector<ProfilingInfo> InferRequest::get_profiling_info() const {
  std::vector<ProfilingInfo> steps = idle().profile;
  for (ProfilingInfo& step : steps) step.cpu_time = step.real_time;
  return steps;
}

std::vector<VariableState> InferRequest::query_state() {
  std::vector<VariableState> handles;
  const StatefulRunner* runner = idle().variables();
  while (runner != nullptr && handles.size() < runner->variables().size()) {
    handles.push_back({*this, handles.size()});
  }
  return handles;
}

void InferRequest::reset_state() {
  for (VariableState& variable : query_state()) variable.reset();
}

const std::string& VariableState::get_name() const {
  return request_.state().variables()->variables()[index_].name;
}
Tensor VariableState::get_state() const { return request_.idle().variables()->get(index_); }
void VariableState::set_state(const Tensor& state) {
  request_.idle().variables()->set(index_, state);
}
void VariableState::reset() { request_.idle().variables()->reset(index_); }

}  // namespace ferrule
