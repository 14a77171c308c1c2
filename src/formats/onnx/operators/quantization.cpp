#include "formats/onnx/operators/families.hpp"

namespace ferrule::onnx {

extern constexpr Family kQuantizingOperators{};

}  // namespace ferrule::onnx
