#include "formats/onnx/operators/families.hpp"

namespace ferrule::onnx {

extern constexpr Family kSupportVectorOperators{};

}  // namespace ferrule::onnx
