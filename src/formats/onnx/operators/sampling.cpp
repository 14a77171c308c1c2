#include "formats/onnx/operators/families.hpp"

namespace ferrule::onnx {

extern constexpr Family kSamplingOperators{};

}  // namespace ferrule::onnx
