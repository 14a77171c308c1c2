#pragma once

#include <vector>

#include "bindings.hpp"
#include "ferrule/compiled_model.hpp"
#include "numpy_array.hpp"

namespace ferrule::python {

/// The inputs of one call: a lone value, values in order, or values by position, name or port.
class Inputs : public nb::object {
  NB_OBJECT_DEFAULT(Inputs, object,
                    "numpy.typing.ArrayLike | collections.abc.Sequence[numpy.typing.ArrayLike] | "
                    "collections.abc.Mapping[typing.Any, numpy.typing.ArrayLike]",
                    is_anything)
};

/// Arrays that the engine can read, in the model's order. An input that is not given has a null.
std::vector<Array> to_arrays(const CompiledModel& model, const Inputs& inputs);

/// The same as tensors that outlast the call: copies or, with `share`, views that keep the arrays
/// alive. None gives an empty list.
std::vector<Tensor> to_tensors(const CompiledModel& model, const Inputs& inputs, bool share);

}  // namespace ferrule::python
