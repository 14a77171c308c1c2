#pragma once

#include <optional>
#include <vector>

#include "bindings.hpp"
#include "ferrule/compiled_model.hpp"
#include "port_values.hpp"

namespace ferrule::python {

/// The inputs of one call: a lone value, values in order, or values by position, name or port.
class Inputs : public nb::object {
  NB_OBJECT_DEFAULT(
      Inputs, object,
      "numpy.typing.ArrayLike | collections.abc.Sequence[numpy.typing.ArrayLike | None] | "
      "collections.abc.Mapping[typing.Any, numpy.typing.ArrayLike | None]",
      is_anything)
};

/// Values that the engine can read, in the model's order. An input that is not given has a null.
std::vector<PortValue> to_values(const CompiledModel& model, const Inputs& inputs);

/// An input that is not given has none, and an optional one given as None has an empty handle.
using InputTensors = std::vector<std::optional<Tensor>>;

/// The same as tensors that outlast the call: copies or, with `share`, views that keep the arrays
/// alive. None gives an empty list.
InputTensors to_tensors(const CompiledModel& model, const Inputs& inputs, bool share);

}  // namespace ferrule::python
