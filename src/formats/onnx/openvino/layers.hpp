#pragma once

#include <optional>
#include <string_view>

#include "formats/onnx/operators/families.hpp"

// The layers of OpenVINO's IR. Each other file in this folder lowers one family, mostly by way of
// the ONNX operators, and ends with its table. A node's opset is that of the layer's version.
namespace ferrule::onnx::openvino {

/// Null if there is none for a layer of this type.
const Lowering* find_layer(std::string_view type);

/// In either of the IR's spellings: "f32" or "FP32".
std::optional<element::Type> find_type_named(std::string_view name);
/// The same, but it throws an error that names a type that Ferrule lacks.
element::Type type_named(std::string_view name);

}  // namespace ferrule::onnx::openvino
