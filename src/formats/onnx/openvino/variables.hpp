#pragma once

#include <string>
#include <vector>

#include "ferrule/model_builder.hpp"

namespace ferrule::onnx::openvino {

/// What a ReadValue layer reads and an Assign layer writes. To a device it is one more input and
/// one more output.
struct StateVariable {
  std::string name;
  /// The output of the ReadValue. Unless a request supplies it, it is the initial value.
  Port read;
  /// The model's input that picks the rows which go on, as a decoder's beam_idx does, or nothing.
  /// A request does that itself, since most often there is nothing to do.
  std::string picker;
  /// The value that a request supplies: `read`, or the rows that are picked from it.
  std::string supplied;
  /// The value that is assigned, or nothing if that is the one supplied.
  std::string assigned;
};

/// `outputs` are those that the caller wants of the model. Throws if a variable is read twice.
std::vector<StateVariable> find_variables(const ModelBuilder& model,
                                          const std::vector<Port>& outputs);

}  // namespace ferrule::onnx::openvino
