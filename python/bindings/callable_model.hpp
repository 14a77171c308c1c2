#pragma once

#include <utility>
#include <vector>

#include "ferrule/compiled_model.hpp"
#include "request.hpp"

namespace ferrule::python {

/// Python's CompiledModel. Each call takes a request that no other thread is using.
class CallableModel : public CompiledModel {
 public:
  explicit CallableModel(CompiledModel model) : CompiledModel(std::move(model)) {}

  Results call(const Inputs& inputs);

 private:
  // The GIL guards these, so there is no lock that a fork could leave held.
  std::vector<Request> idle_requests_;
};

}  // namespace ferrule::python
