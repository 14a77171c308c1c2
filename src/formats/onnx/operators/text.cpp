#include "formats/onnx/operators/families.hpp"

namespace ferrule::onnx {

extern constexpr Family kTextOperators{};

}  // namespace ferrule::onnx
