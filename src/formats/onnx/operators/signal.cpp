#include "formats/onnx/operators/families.hpp"

namespace ferrule::onnx {

extern constexpr Family kSignalOperators{};

}  // namespace ferrule::onnx
