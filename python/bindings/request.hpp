#pragma once

#include "ferrule/compiled_model.hpp"
#include "ferrule/infer_request.hpp"
#include "inputs.hpp"
#include "results.hpp"

namespace ferrule::python {

/// A request whose results are new arrays each time. While it runs, it refuses other threads
/// everything but `cancel`.
class Request {
 public:
  explicit Request(const CompiledModel& model);

  Results infer(const Inputs& inputs);
  /// Views of the last inference's outputs.
  Results results();
  const CompiledModel& model() const { return model_; }
  bool is_stateful() const { return is_stateful_; }
  /// One that is taken before there are results serves every later inference.
  Tensor output_tensor(size_t index);
  void cancel() { request_.cancel(); }
  /// Throws while an inference runs.
  InferRequest& idle();

 protected:
  CompiledModel model_;
  InferRequest request_;
  bool is_stateful_ = !request_.query_state().empty();
  bool running_ = false;  // guarded by the GIL
  bool has_results_ = false;
  /// The outputs that `output_tensor` has fixed.
  std::vector<size_t> reused_outputs_;
};

}  // namespace ferrule::python
