#include "formats/onnx/operators/families.hpp"

namespace ferrule::onnx {

extern constexpr Family kLinearModelOperators{};

}  // namespace ferrule::onnx
