#include "formats/onnx/operators/families.hpp"

namespace ferrule::onnx {

extern constexpr Family kBitPackingOperators{};

}  // namespace ferrule::onnx
