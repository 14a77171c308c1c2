#include "formats/onnx/operators/families.hpp"

namespace ferrule::onnx {

extern constexpr Family kScanningOperators{};

}  // namespace ferrule::onnx
