#include "formats/onnx/operators/families.hpp"

namespace ferrule::onnx {

extern constexpr Family kTransformerOperators{};

}  // namespace ferrule::onnx
