#pragma once

#include <any>
#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

#include "ferrule/compiled_model.hpp"
#include "ferrule/export.hpp"

namespace ferrule {

/// A set of requests that hands each job to an idle one. Safe to use from many threads.
///
/// The first error of an inference or a callback is thrown, once, by the next `start_async`,
/// `get_idle_request_id` or `wait_all`. Other jobs carry on.
class FERRULE_API AsyncInferQueue {
 public:
  /// Called on a stream's thread after each inference that succeeds. Calls may overlap.
  using Callback = std::function<void(InferRequest& request, const std::any& userdata)>;

  /// Zero jobs means OPTIMAL_NUMBER_OF_INFER_REQUESTS.
  explicit AsyncInferQueue(const CompiledModel& model, size_t jobs = 0);
  AsyncInferQueue(const AsyncInferQueue&) = delete;
  AsyncInferQueue& operator=(const AsyncInferQueue&) = delete;
  /// Waits for the jobs that have started. In a callback of the same model it cannot, and they end
  /// by themselves.
  ~AsyncInferQueue();

  /// For the jobs that start from now on.
  void set_callback(Callback callback);
  /// Waits for an idle request and starts it on `inputs`, one for each of the model's. Given none,
  /// the request keeps those that it has.
  void start_async(const std::vector<Tensor>& inputs = {}, std::any userdata = {});
  /// Waits for an idle request. It is the one that `start_async` takes next.
  size_t get_idle_request_id();
  /// True if `start_async` would not have to wait.
  bool is_ready() const;
  /// Waits for every job and its callback.
  void wait_all();

  size_t size() const;
  InferRequest& operator[](size_t index);

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace ferrule
