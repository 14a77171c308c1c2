#pragma once

#include <cstdint>
#include <optional>

#include "ferrule/element_type.hpp"

namespace ferrule::onnx {

/// The type with this number in ONNX's TensorProto.DataType, if Ferrule has it.
std::optional<element::Type> find_element_type(int64_t code);
/// The same, but it throws an error that names a type that Ferrule lacks.
element::Type element_type(int64_t code);
int64_t code_of_type(element::Type type);

}  // namespace ferrule::onnx
