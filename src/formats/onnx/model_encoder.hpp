#pragma once

#include <string>

#include "ferrule/model_builder.hpp"
#include "formats/onnx/external_data.hpp"

namespace ferrule::onnx {

/// A ModelProto. It holds strings, and all other elements are external. ONNX cannot say all that a
/// port can: ranges of lengths, for one, are left open.
std::string encode_model(const ModelBuilder& model, const PlaceTensor& place);

}  // namespace ferrule::onnx
