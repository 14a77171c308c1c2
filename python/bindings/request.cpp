#include "request.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "ferrule/error.hpp"
#include "signals.hpp"

namespace ferrule::python {
namespace {

/// Holds a flag up during its lifetime.
class Raised {
 public:
  explicit Raised(bool& flag) : flag_(flag) { flag_ = true; }
  Raised(const Raised&) = delete;
  Raised& operator=(const Raised&) = delete;
  ~Raised() { flag_ = false; }

 private:
  bool& flag_;
};

/// Lends the caller's arrays to a request, and takes them back when it is destroyed. So no later
/// call can read them, and the request does not keep them alive.
class LentArrays {
 public:
  explicit LentArrays(InferRequest& request) : request_(request) {}
  LentArrays(const LentArrays&) = delete;
  LentArrays& operator=(const LentArrays&) = delete;

  ~LentArrays() {
    for (size_t index = 0; index < values_.size(); ++index) {
      if (values_[index].is_valid()) request_.set_input_tensor(index, Tensor());
    }
  }

  void lend(const CompiledModel& model, std::vector<PortValue> values) {
    values_ = std::move(values);
    for (size_t index = 0; index < values_.size(); ++index) {
      if (!values_[index].is_valid()) continue;
      request_.set_input_tensor(index,
                                to_tensor(values_[index], model.input(index), borrow_input_array));
    }
  }

 private:
  InferRequest& request_;
  std::vector<PortValue> values_;
};

}  // namespace

Request::Request(const CompiledModel& model)
    : model_(model), request_(model.create_infer_request()) {
  // Each result is a new tensor.
  request_.set_output_allocator([](size_t, element::Type, const Shape&) { return Tensor(); });
}

Results Request::infer(const Inputs& inputs) {
  {
    LentArrays lent(idle());
    const Raised running(running_);
    has_results_ = false;
    lent.lend(model_, to_values(model_, inputs));
    without_gil([this] { request_.infer(); });
  }
  has_results_ = true;
  return results();
}

Results Request::results() {
  InferRequest& request = idle();
  if (!has_results_) throw Error("the request has no results: its last inference did not finish");
  Results results{.model = model_, .values = std::vector<PortValue>(model_.outputs().size())};
  for (size_t index = 0; index < results.values.size(); ++index) {
    results.values[index] = output_value(request.get_output_tensor(index), model_.output(index));
  }
  for (const size_t index : reused_outputs_)
    results.values[index] =
        call_or_await_exit([&] { return results.values[index].attr("copy")(); });
  return results;
}

Tensor Request::output_tensor(size_t index) {
  const Tensor tensor = idle().get_output_tensor(index);
  if (has_results_ || !tensor || tensor.is_sequence()) return tensor;
  request_.set_output_tensor(index, tensor);
  if (std::ranges::count(reused_outputs_, index) == 0) reused_outputs_.push_back(index);
  return tensor;
}

InferRequest& Request::idle() {
  if (running_) throw Error("the request is busy: give each thread a request of its own");
  return request_;
}

}  // namespace ferrule::python
