#include "formats/onnx/operators/families.hpp"

namespace ferrule::onnx {

extern constexpr Family kBlockQuantizedOperators{};

}  // namespace ferrule::onnx
