#include "formats/onnx/operators/families.hpp"

namespace ferrule::onnx {

extern constexpr Family kPreprocessingOperators{};

}  // namespace ferrule::onnx
