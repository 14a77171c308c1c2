#include "formats/onnx/operators/families.hpp"

namespace ferrule::onnx {

extern constexpr Family kQuantizedLayerOperators{};

}  // namespace ferrule::onnx
