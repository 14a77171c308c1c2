#include "formats/onnx/operators/families.hpp"

namespace ferrule::onnx {

extern constexpr Family kTreeModelOperators{};

}  // namespace ferrule::onnx
