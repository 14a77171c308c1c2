#include "formats/onnx/operators/families.hpp"

namespace ferrule::onnx {

extern constexpr Family kDetectionOperators{};

}  // namespace ferrule::onnx
