#include "formats/onnx/operators/families.hpp"

namespace ferrule::onnx {

extern constexpr Family kLossOperators{};

}  // namespace ferrule::onnx
