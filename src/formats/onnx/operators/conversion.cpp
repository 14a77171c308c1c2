#include "formats/onnx/operators/families.hpp"

namespace ferrule::onnx {

extern constexpr Family kConvertingOperators{};

}  // namespace ferrule::onnx
