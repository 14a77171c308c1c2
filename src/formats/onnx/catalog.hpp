#pragma once

#include <map>

#include "formats/onnx/operators/families.hpp"

namespace ferrule::onnx {

/// Every family's lowerings, by their operators' types.
const std::map<std::string_view, Lowering>& catalog();

}  // namespace ferrule::onnx
