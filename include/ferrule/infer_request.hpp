#pragma once

#include <chrono>
#include <cstddef>
#include <exception>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "ferrule/export.hpp"
#include "ferrule/port.hpp"
#include "ferrule/profiling_info.hpp"
#include "ferrule/tensor.hpp"

namespace ferrule {

/// Supplies the tensor for an output once its shape is known. It has that type and shape.
using OutputAllocator = std::function<Tensor(size_t index, element::Type type, const Shape& shape)>;

class VariableState;

/// The inputs and outputs of one inference at a time. Copies of the handle share the request.
class FERRULE_API InferRequest {
 public:
  InferRequest() = default;

  /// The tensor is shared, not copied. Its element type and shape must suit the input. An empty
  /// handle unsets an input or an output.
  void set_input_tensor(size_t index, const Tensor& tensor);
  void set_input_tensor(const Tensor& tensor);
  /// Results are written into the tensor, which takes their shape (see `Tensor::set_shape`).
  void set_output_tensor(size_t index, const Tensor& tensor);
  void set_output_tensor(const Tensor& tensor);
  /// By the name of an input or, failing that, an output.
  void set_tensor(std::string_view name, const Tensor& tensor);
  void set_tensor(const Port& port, const Tensor& tensor);
  /// From now on each inference asks `allocator` for every output that `set_output_tensor` has not
  /// fixed. An empty handle from it leaves the request to make a new tensor. Without an allocator,
  /// the request writes into the same tensors each time, except for a cache that is fed back.
  void set_output_allocator(OutputAllocator allocator);

  /// An input that has not been set is allocated, zeroed and with each dynamic axis at its least
  /// length, for the caller to fill.
  Tensor get_input_tensor(size_t index);
  Tensor get_input_tensor();
  Tensor get_output_tensor(size_t index);
  Tensor get_output_tensor();
  Tensor get_tensor(std::string_view name);
  Tensor get_tensor(const Port& port);

  /// Runs the model on the calling thread and a stream's workers, as soon as a stream is free.
  /// After an error the request stays usable.
  void infer();
  /// Queues the inference and returns. Until it ends, the request allows only `wait`, `wait_for`
  /// and `cancel`. A missing or misshapen input throws here. The last handle to go waits for it.
  void start_async();
  /// Waits for what `start_async` began, and for its callback. Throws, once, the error of either.
  void wait();
  /// The same, but gives up and returns false after `timeout`.
  bool wait_for(std::chrono::nanoseconds timeout);
  /// Called on the stream's thread when an asynchronous inference ends, with its error or null. It
  /// may use the request and start it again, but not wait for another request of the same model.
  void set_callback(std::function<void(std::exception_ptr)> callback);
  /// Callable from any thread: a queued or running inference soon ends in `Cancelled`.
  void cancel();
  /// The steps of the last inference, if the model was compiled with PERF_COUNT.
  std::vector<ProfilingInfo> get_profiling_info() const;

  /// The variables that a stateful model carries from one inference of this request to the next.
  /// An inference that fails leaves them as they were.
  std::vector<VariableState> query_state();
  /// Resets them all.
  void reset_state();

 private:
  friend class CompiledModel;
  friend class VariableState;
  struct State;
  explicit InferRequest(std::shared_ptr<State> state) : state_(std::move(state)) {}
  State& state() const;
  /// Throws while an inference is queued or running.
  State& idle() const;

  std::shared_ptr<State> state_;
};

/// A handle to one variable of a request. It throws while the request is busy.
class FERRULE_API VariableState {
 public:
  const std::string& get_name() const;
  /// A copy. After a reset it is zeros, with each dynamic axis at its least length.
  Tensor get_state() const;
  /// Copies the tensor, whose element type and shape must suit the variable.
  void set_state(const Tensor& state);
  /// The next inference starts it from its initial value.
  void reset();

 private:
  friend class InferRequest;
  VariableState(InferRequest request, size_t index) : request_(std::move(request)), index_(index) {}

  InferRequest request_;
  size_t index_;
};

}  // namespace ferrule
