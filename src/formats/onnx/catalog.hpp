#pragma once

#include <unordered_map>

#include "formats/onnx/operators/families.hpp"

namespace ferrule::onnx {

/// Every family's lowerings, by their operators' types.
const std::unordered_map<std::string_view, Lowering>& catalog();

}  // namespace ferrule::onnx
