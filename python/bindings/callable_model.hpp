#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "ferrule/compiled_model.hpp"
#include "request.hpp"

namespace ferrule::python {

/// Python's CompiledModel. Each call takes a request that no other thread is using.
class CallableModel : public CompiledModel {
 public:
  explicit CallableModel(CompiledModel model) : CompiledModel(std::move(model)) {}

  /// A stateful model goes on from its last call, and so has one request for all threads.
  Results call(const Inputs& inputs);
  /// A stateful model starts from its initial values.
  Results call_afresh(const Inputs& inputs);
  /// Those of the request that `call` uses.
  std::vector<VariableState> query_state();

 private:
  Request& own_request();

  // The GIL guards these, so there is no lock that a fork could leave held.
  std::vector<Request> idle_requests_;
  std::optional<Request> own_request_;
};

}  // namespace ferrule::python
