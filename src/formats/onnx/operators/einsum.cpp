#include "formats/onnx/operators/families.hpp"

namespace ferrule::onnx {

extern constexpr Family kEinsumOperators{};

}  // namespace ferrule::onnx
