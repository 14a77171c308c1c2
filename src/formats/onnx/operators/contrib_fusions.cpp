#include "formats/onnx/operators/families.hpp"

namespace ferrule::onnx {

extern constexpr Family kContribFusionOperators{};

}  // namespace ferrule::onnx
