#pragma once

#include <cstddef>
#include <vector>

#include "bindings.hpp"
#include "ferrule/compiled_model.hpp"
#include "ferrule/infer_request.hpp"
#include "numpy_array.hpp"

namespace ferrule::python {

/// The inputs of one call: a lone value, values in order, or values by position, name or port.
class Inputs : public nb::object {
  NB_OBJECT_DEFAULT(Inputs, object,
                    "numpy.typing.ArrayLike | collections.abc.Sequence[numpy.typing.ArrayLike] | "
                    "collections.abc.Mapping[typing.Any, numpy.typing.ArrayLike]",
                    is_anything)
};

/// Lends the caller's arrays to a request, and takes them back when it is destroyed. So no later
/// call can read them, and the request does not keep them alive.
class LentInputs {
 public:
  LentInputs(const CompiledModel& model, InferRequest& request);
  LentInputs(const LentInputs&) = delete;
  LentInputs& operator=(const LentInputs&) = delete;
  ~LentInputs();

  void lend(const Inputs& inputs);

 private:
  void lend_in_order(nb::handle values);
  void lend_by_key(nb::handle mapping);
  void lend_one(size_t index, nb::handle value);

  const CompiledModel& model_;
  InferRequest& request_;
  std::vector<Array> arrays_;
};

}  // namespace ferrule::python
