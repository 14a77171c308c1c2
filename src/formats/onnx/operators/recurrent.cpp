#include "formats/onnx/operators/families.hpp"

namespace ferrule::onnx {

extern constexpr Family kRecurrentOperators{};

}  // namespace ferrule::onnx
